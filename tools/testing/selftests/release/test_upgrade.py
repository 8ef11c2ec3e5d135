# SPDX-License-Identifier: GPL-2.0-only
"""The manual's upgrade under load, with the release's modules and rnbdctl, and then today's.

lab.install.upgrade covers what the package manager does.
"""
import errno

import pytest

from harness import wait_until
from harness.host import prepare

from ..rnbd.power import SERVER, FileServer, hosts
from ..rnbd.table import EXPORTS, RNBDCTL
from ..rnbd.util import Disk, fails_with

WRITER = """for ((count = 0; ; count++)); do
                head -c 16k /dev/urandom >copies/$count
                cp copies/$count /mnt
                ((count % 4)) || sync /mnt/$count
                echo $count >>done
                [ ! -e stop ] || break
            done"""


@pytest.mark.on_request
def test_under_load(log):
    """A mounted file system loses no write. A client whose right went meanwhile is fenced."""
    old_tool = prepare("release", "stock") / "src/scripts/rnbdctl"
    with hosts(log, "release", FileServer) as (client, server):
        def go_on() -> None:
            before = len(client.read("done").split())
            wait_until(lambda: len(client.read("done").split()) > before + 5, "more files", 300)

        server.power_on()
        server.guest.run(f"""for name in data revoked; do
                                 truncate -s 32M /srv/$name
                                 {old_tool} export $name /srv/$name --client 192.0.2.1=rw
                             done
                             mkfs.ext4 -qF /srv/data; sync""")
        client.run(f"""modprobe ext4; mkdir copies; : >done
                       {old_tool} map data {SERVER}; {old_tool} map revoked {SERVER}
                       mount /dev/rnbd0 /mnt""")
        data, revoked = Disk(client, "rnbd0"), Disk(client, "rnbd1")
        writer = client.start(WRITER)
        go_on()

        # Whatever rnbdctl has not made durable by itself is lost in this reboot.
        server.guest.run("""sed -i '/export revoked/,$ s/=rw/=ro/' /etc/rnbd/rnbd.conf; sync
                            rnbdctl stop --only exports""")
        server.cut()
        server.origin = "ours"
        server.power_on()
        go_on()
        assert not server.guest.listdir("/var/lib/rnbd-server.handover")
        wait_until(lambda: revoked.get("closed_reason") == "fenced", "the other disk's refusal")
        for text, code in (("s\n192.0.2.1 rw", errno.EBUSY), ("s", errno.EINVAL),
                           ("s\n192.0.2.1 ro", errno.EINVAL), ("\n192.0.2.1 rw", errno.EINVAL)):
            with fails_with(code):
                server.guest.write(f"{EXPORTS}/data/adopt", text)
        client.write("stop", "")
        writer.wait()
        assert data.get("io_errors") == "0"

        client.run(f"umount /mnt; {RNBDCTL} stop --only mappings")
        client.unload("rnbd_client", "rtrs_client", "rtrs_core")
        for name in ("rtrs_core", "rtrs_client", "rnbd_client"):
            client.load(name, origin="ours")
        client.run(f"""{RNBDCTL} unmap revoked; {RNBDCTL} apply
                       e2fsck -fn /dev/rnbd0; mount /dev/rnbd0 /mnt
                       diff -r -x lost+found copies /mnt; umount /mnt""")
