# SPDX-License-Identifier: GPL-2.0-only
"""The steps of "make demo", on each supported kernel."""
from harness import test
from harness.tour import Tour


@test(kernel="stock", cost=20)
def on_stock(guest):
    Tour(guest, guest.log).run()


@test(kernel="6.1", cost=30)
def on_6_1(guest):
    Tour(guest, guest.log).run()


@test(kernel="7.3", cost=30)
def on_7_3(guest):
    Tour(guest, guest.log).run()
