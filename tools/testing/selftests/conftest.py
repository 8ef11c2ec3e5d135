# SPDX-License-Identifier: GPL-2.0-only
"""Loads the harness's plug-ins. Documentation/dev-tools/testing.rst is the guide."""

pytest_plugins = [f"harness.plugins.{name}"
                  for name in ("options", "cases", "resume", "collection", "guests", "summary")]
