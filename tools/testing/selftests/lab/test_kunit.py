# SPDX-License-Identifier: GPL-2.0-only
"""The KUnit modules beside the drivers."""
from harness import kunit, test


@test(kernel="debug", cost=30)
def suites(guest):
    """Each case is reported by itself."""
    return kunit.run_all(guest)
