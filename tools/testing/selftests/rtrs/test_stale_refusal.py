# SPDX-License-Identifier: GPL-2.0-only
"""A server's host refuses a connection because it remembers an old one with that QP number."""

import errno

import pytest

from harness import wait_until

from .util import PORT, User, resources, route


def refused_open(guest):
    """Starts to open a session, and returns once it has been refused three times."""
    net = guest.wire()
    user = User(guest, listen=False)
    guest.load_test_module("rtrs/stale_refuser", f"port={PORT}")
    opening = user.start("open", "name=s", f"path={route(net)}", port=PORT, attempts=0)
    wait_until(lambda: int(guest.read("/sys/module/stale_refuser/parameters/refused")) >= 3 or
               not opening.running, "three refusals")
    assert opening.running, "it gave up"
    return net, user, opening


def test_is_retried(guest):
    """The session opens once the refusals end, even if it is never to reconnect."""
    net, user, opening = refused_open(guest)
    # No request may arrive while nobody listens.
    net.netem("loss 100%", toward=net.b)
    guest.unload("stale_refuser")
    user.do("listen", port=PORT)
    net.netem(None)
    opening.wait()
    user.do("io")


@pytest.mark.parametrize("how", ["by_itself", "killed"])
def test_ends(guest, how):
    """Refusals without end fail the open, which leaves nothing behind."""
    _, _, opening = refused_open(guest)
    if how == "killed":
        opening.kill()
        opening.wait(check=False, timeout=15)
    else:
        assert opening.wait(check=False).status == errno.ECONNRESET
    guest.wait_dmesg(r"rejected \(stale conn\)")
    assert not resources(guest)
