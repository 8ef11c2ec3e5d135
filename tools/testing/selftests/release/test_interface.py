# SPDX-License-Identifier: GPL-2.0-only
"""Every name that the last release's manual or mainline's interface shows is still there."""
from pathlib import Path

import pytest

from harness import TOP
from harness.host import BUILD, prepare

from .interface import offered, promised

RECORD = Path(__file__).with_name("interface.txt")


def recorded():
    return set(RECORD.read_text().splitlines())


@pytest.mark.kernel("stock")
@pytest.mark.provider(None)
def test_is_kept(guest):
    """Today's tree and modules offer every line of the record."""
    missing = recorded() - offered(TOP, guest)
    assert not missing, "gone since the release:\n" + "\n".join(sorted(missing))


@pytest.mark.kernel("stock")
@pytest.mark.provider(None)
@pytest.mark.peer("release")
def test_is_recorded(guest, peer):
    """The record is what the release's own tree and modules offer, and its manual shows."""
    top = prepare("release", "stock") / "src"
    lines = promised(top, offered(top, peer))
    (BUILD / RECORD.name).write_text("".join(f"{line}\n" for line in sorted(lines)))
    assert lines == recorded(), f"the release promises what {BUILD / RECORD.name} lists"
