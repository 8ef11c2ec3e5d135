# SPDX-License-Identifier: GPL-2.0-only
"""Builds the modules, boots QEMU guests and connects them. See Documentation/dev-tools/testing.rst.

Only harness.plugins and harness.faults import pytest: "make demo" and "rxe run" work without it.
"""
from .build import build_external
from .errors import Failure, wait_until
from .host import TOP, kernel_source

__all__ = ["TOP", "Failure", "build_external", "kernel_source", "wait_until"]
