# SPDX-License-Identifier: GPL-2.0-only
"""A host that restarts tells its peers nothing."""
import signal

from harness.guest import Guest

from .util import RPING_PORT, containers, start_traffic


def test_connects_again(guest: Guest) -> None:
    """The server's CM refuses a QP number that it still has a connection to as stale."""
    server, client = containers(guest)
    old_server, old_client = start_traffic(server, client)
    # Its QP then has nothing to time out on, and its connection stays.
    old_server.kill(signal.SIGSTOP)

    client.run("tc qdisc add dev vb root netem loss 100%")
    old_client.kill()
    old_client.wait(check=False)
    client.run(f"rdma link del {client.dev}; tc qdisc del dev vb root")
    client.add_link("vb")
    client.wait_gid()
    assert "state CONNECT" in server.run("rdma resource show cm_id").out

    options = f"-a {server.ip} -p {RPING_PORT + 1} -C 5 -V"
    listener = server.start(f"rping -s {options}")
    guest.wait_rdma_listening(RPING_PORT + 1, server.netns)
    assert client.run(f"rping -c -v {options}").out.count("ping data: rdma-ping-") == 5
    listener.wait()
