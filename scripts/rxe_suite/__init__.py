# SPDX-License-Identifier: GPL-2.0-only
"""The implementation of the suite's commands. It is not a public API."""
