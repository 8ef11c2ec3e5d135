# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark. Documentation/infiniband/rxe-performance.rst has its method."""
