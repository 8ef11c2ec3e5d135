# SPDX-License-Identifier: GPL-2.0-only
"""Sphinx settings. "make docs" sets KERNEL_SOURCE, whose kernel-doc extension this uses."""
import os
import sys
from pathlib import Path

kernel_source = Path(os.environ["KERNEL_SOURCE"])
sys.path.insert(0, str(kernel_source / "Documentation/sphinx"))
sys.dont_write_bytecode = True

project = "rxe-suite"
extensions = ["kerneldoc"]
kerneldoc_bin = str(kernel_source / "scripts/kernel-doc")
kerneldoc_srctree = os.environ["srctree"] = str(Path(__file__).resolve().parents[1])
primary_domain = "c"
highlight_language = "none"
html_show_copyright = False
c_id_attributes = ["__user", "__rcu", "__percpu", "__packed", "__must_check"]
