# SPDX-License-Identifier: GPL-2.0-only
"""The test user of the RTRS API (user/), and RTRS's sysfs trees."""

import contextlib
import errno
import json
import re
import signal

from harness import wait_until

CONTROL = "/sys/kernel/debug/rtrs-test-user"
CLIENT = "/sys/class/rtrs-client"
SERVER = "/sys/class/rtrs-server"
PORT = 4000
KEY_MODES = {"new_rkey": "always_invalidate=Y", "plain": "always_invalidate=N"}

# Writes argv[2] to the file argv[1] and exits with the errno. SIGINT only ends the write.
WRITER = """
$SIG{INT} = sub {};
open(my $file, ">", $ARGV[0]) or exit 255;
syswrite($file, $ARGV[1]) or exit $!;
"""


def route(net, ipv6=False):
    """A path from net.a to net.b, as it is written and as sysfs names it."""
    return f"ip:{net.a.ip6}@ip:{net.b.ip6}" if ipv6 else f"ip:{net.a.ip}@ip:{net.b.ip}"


def start_write(guest, path, text):
    """A write that may block. The process's status is the errno."""
    return guest.start(["perl", "-e", WRITER, path, text])


@contextlib.contextmanager
def fails(*codes):
    try:
        yield
    except OSError as error:
        assert error.errno in codes, f"{error}, expected {[errno.errorcode[c] for c in codes]}"
    else:
        raise AssertionError(f"succeeded, expected {[errno.errorcode[c] for c in codes]}")


def set_parameter(guest, module, name, value):
    guest.write(f"/sys/module/{module}/parameters/{name}", str(value))


def resources(guest):
    """The RDMA objects that the RTRS modules hold."""
    out = guest.run("for kind in pd cq cm_id; do rdma resource show $kind; done").out
    return [line for line in out.splitlines() if "[rtrs_" in line and "LISTEN" not in line]


def drop_connection(net, choose):
    """Drop what reaches one of the client's QPs, as a bad ECMP member would.

    choose() gets their numbers, oldest first. "nft flush ruleset" mends it.
    """
    guest = net.a.guest
    ids = json.loads(guest.run(["rdma", "-j", "resource", "show", "cm_id", "link", net.a.dev]).out)
    # QP numbers are random, but the numbers of rdma_cm's IDs rise.
    number = choose([entry["lqpn"] for entry in sorted(ids, key=lambda entry: entry["cm-idn"])
                     if entry.get("lqpn")])
    # The destination QP is in bytes 5 to 7 of the BTH.
    guest.run(["nft", f"""table ip ecmp {{ chain in {{
                              type filter hook input priority 0;
                              ip daddr {net.a.ip} udp dport 4791 @th,104,24 {number} drop;
                          }}; }}"""])


def trace_times(guest, pattern):
    """When each matching trace event happened, in the guest's seconds."""
    return [float(t) for t in re.findall(rf" (\d+\.\d+): {pattern}", guest.read_trace())]


class Path:
    """A path's directory, on either side."""

    def __init__(self, guest, name, session="s", side=CLIENT):
        self.guest = guest
        self.name = name
        self.dir = f"{side}/{session}/paths/{name}"

    def read(self, file):
        return self.guest.read(f"{self.dir}/{file}")

    def numbers(self, file):
        return [int(word) for word in self.read(file).split()]

    def pull(self, file):
        self.guest.write(f"{self.dir}/{file}", "1\n")

    @property
    def exists(self):
        return self.guest.exists(self.dir)

    @property
    def connected(self):
        return self.read("state") == "connected\n"

    @property
    def requests(self):
        reads, _, writes, *_ = self.numbers("stats/rdma")
        return reads + writes

    def wait(self, connected):
        wait_until(lambda: self.connected == connected, f"{self.name} connected={connected}")

    def wait_for_traffic(self, count=20):
        goal = self.requests + count
        wait_until(lambda: self.requests >= goal, f"requests on {self.name}")


class User:
    """Loads RTRS and the test user, whose server listens on PORT."""

    def __init__(self, guest, *server_parameters, depth=16, listen=True):
        self.guest = guest
        guest.load("rtrs_server", f"sess_queue_depth={depth}", *server_parameters)
        guest.load("rtrs_client")
        guest.load_test_module("rtrs/user")
        if listen:
            self.do("listen", port=PORT)

    @staticmethod
    def line(command, *words, **options):
        return " ".join([command, *words, *(f"{k}={int(v)}" for k, v in options.items())])

    def do(self, command, *words, **options):
        self.guest.write(CONTROL, self.line(command, *words, **options))

    def start(self, command, *words, **options):
        return start_write(self.guest, CONTROL, self.line(command, *words, **options))

    def open(self, *routes, name="s", port=PORT, **options):
        self.do("open", f"name={name}", *(f"path={r}" for r in routes), port=port, **options)
        return [Path(self.guest, r, name) for r in routes]

    def __getitem__(self, counter):
        return int(dict(line.split() for line in self.guest.read(CONTROL).splitlines())[counter])

    def wait(self, counter, value):
        wait_until(lambda: self[counter] == value, f"{counter} to be {value}")

    def progress(self, count=20):
        goal = self["completed"] + count
        wait_until(lambda: self["completed"] >= goal, "requests to complete")

    @contextlib.contextmanager
    def traffic(self, **options):
        """Compared reads and writes throughout the block, none of which may fail."""
        stream = self.start("io", **{"count": -1, "depth": 4, **options})
        self.progress()
        yield
        self.progress()
        stream.kill(signal.SIGINT)
        stream.wait()
