# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark. Documentation/infiniband/performance.rst has its method."""
