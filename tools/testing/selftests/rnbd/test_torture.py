# SPDX-License-Identifier: GPL-2.0-only
"""An acknowledged write is on the right disk, in the right place, and stays there."""
import pytest

from .torture import Torture


def across(client, server):
    """Storage is under test here, so both guests have our provider."""
    for guest in (client, server):
        if guest.origin == "mainline":
            guest.unload("rdma_rxe")
            guest.load("rdma_rxe", origin="ours")
    return Torture(client, server, [client.connect(server, index=index) for index in (0, 1)])


@pytest.mark.soak
@pytest.mark.timeout(1500)
def test_ours(guest):
    """Our client and our server."""
    Torture(guest, guest, [guest.switch(index=index) for index in (0, 1)]).run()


@pytest.mark.peer("mainline")
@pytest.mark.soak
@pytest.mark.timeout(1500)
def test_mainline_server(guest, peer):
    across(guest, peer).run()


@pytest.mark.peer("release")
@pytest.mark.soak
@pytest.mark.timeout(1500)
def test_release_server(guest, peer):
    across(guest, peer).run()


@pytest.mark.peer("mainline")
@pytest.mark.soak
@pytest.mark.timeout(1500)
def test_mainline_client(guest, peer):
    """It takes half a minute over each path that it loses."""
    across(peer, guest).run()


@pytest.mark.peer("mainline")
def test_shared_chunks(guest, peer):
    """Mainline's server has one buffer for an id, which a queued write is still to be made from."""
    torture = across(guest, peer)
    for event in ("flap", "time_out"):
        torture.episode("uneven", event)
    torture.check()
