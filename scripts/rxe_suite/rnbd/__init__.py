# SPDX-License-Identifier: GPL-2.0-only
"""The rnbdctl and fence_rnbd commands."""
