# SPDX-License-Identifier: GPL-2.0-only
"""Boots QEMU guests and drives tests in them. Documentation/dev-tools has the guide."""
from .build import build_external
from .errors import Failure, Skip, wait_until
from .host import TOP, kernel_source
from .registry import test

__all__ = ["TOP", "Failure", "Skip", "build_external", "kernel_source", "test", "wait_until"]
