# SPDX-License-Identifier: GPL-2.0-only
"""No flush hides a lost write, and no writer that was replaced writes again."""
import errno
import os
import random

import pytest

from harness import wait_until

from .power import SERVER, FileServer, hosts
from .power_torture import PowerTorture
from .table import Tool
from .util import Disk, first_bytes


def seed(log) -> int:
    """A test on the host gets none from the harness."""
    value = int(os.environ.get("SEED") or random.getrandbits(30))
    log(f"SEED={value} repeats this run")
    return value


def test_short(log):
    """Each kind of event, with two power cuts."""
    with hosts(log, "ours") as (client, server):
        torture = PowerTorture(client, server, seed(log))
        episodes = [("cut",), ("outage",), ("table_change",), ("reload",), ("takeover", "cut"),
                    ("revocation",)]
        for episode in torture.rng.sample(episodes, len(episodes)):
            torture.episode(*episode)
        torture.finish()


def test_resumes(log):
    """After an orderly reboot under load, and after a cut that finds the disk idle."""
    with hosts(log, "ours") as (client, server):
        torture = PowerTorture(client, server, seed(log))
        for event in ("reboot", "idle_cut"):
            torture.episode(event)
        torture.finish()


def test_file_export(log):
    """Through rnbdctl, a cut that takes acknowledged writes fails the next flush."""
    with hosts(log, "ours", FileServer) as (client, server):
        server.power_on()
        server.guest.run("""for name in busy idle; do
                                truncate -s 64M /srv/$name; sync
                                rnbdctl export $name /srv/$name --client 192.0.2.1=rw
                            done""")
        tool = Tool(client)
        tool.write(f"[map busy]\npaths = {SERVER}\n[map idle]\npaths = {SERVER}\n")
        tool("apply")
        busy, idle = Disk(client, "rnbd0"), Disk(client, "rnbd1")
        client.run(f"""head -c 4096 /dev/urandom >block
                       for ((count = 0; SECONDS < 3 || count < 2; count++)); do
                           dd if=block of={busy.node} bs=4k seek=$count oflag=direct conv=fsync
                       done 2>/dev/null""")
        assert idle.do("write", 0, 32768) == 0
        idle.wait("unflushed_writes", 0)

        def stopped_before_the_idle_flush() -> bool:
            server.guest.resume()
            client.run(f"dd if=/dev/urandom of={busy.node} bs=4k seek=8192 count=8 oflag=direct")
            server.guest.check_kernel_log()
            server.guest.pause()
            return busy.get("unflushed_writes") != "0"

        wait_until(stopped_before_the_idle_flush, "writes that are only in the server's cache")
        server.close()
        server.power_on()
        assert busy.do("flush") == errno.EIO and busy.get("closed_reason") == "lost-writes"
        assert "busy: I/O fails: the server has lost power" in tool.text("status")
        assert idle.do("flush") == 0
        assert first_bytes(server.guest, "/srv/idle", 36864) == b"w" * 32768 + bytes(4096)
        tool("remap", "busy")
        client.run(f"cmp -n 8192 <(cat block block) {busy.node}")


@pytest.mark.on_request
def test_long(log):
    """Events that a seed draws, until the power has been cut CUTS times, by default 200."""
    with hosts(log, "ours") as (client, server):
        torture = PowerTorture(client, server, seed(log))
        while torture.counts["power cuts"] < int(os.environ.get("CUTS", 200)):
            torture.episode(*torture.draw())
            log(f"so far: {dict(torture.counts)}")
        torture.finish()
