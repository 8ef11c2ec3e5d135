# SPDX-License-Identifier: GPL-2.0-only
"""What the suite's commands are made of. It is no interface for other programs."""
