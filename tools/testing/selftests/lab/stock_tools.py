# SPDX-License-Identifier: GPL-2.0-only
"""Runs rdma-core's and perftest's programs between two ends, and checks what they print."""
import re

EXCHANGE_PORT = 18515
RPING_PORT = 7174


def pingpong(server, client, tool="rc", *options, ipv6=False, iterations=50):
    """Completion events keep the two sides from spinning."""
    def command(end):
        return [f"ibv_{tool}_pingpong", "-d", end.dev, "-g", end.gid6 if ipv6 else end.gid,
                "-n", iterations, "-e", "-c", *options]

    sent = client.tx_packets()
    listener = server.guest.start(command(server))
    server.guest.wait_listening(EXCHANGE_PORT)
    results = [client.guest.run(command(client) + [server.ip]), listener.wait()]
    for result in results:
        assert f"{iterations} iters in" in result.out, result.out
        assert "invalid data" not in result.out, result.out
    assert client.tx_packets() - sent >= iterations, "the traffic did not cross the wire"
    return results[0].out


def rping(server, client, ipv6=False, size=4000, count=10):
    """SEND, READ and WRITE over rdma_cm; -V compares the data."""
    target, source = (server.ip6, client.ip6) if ipv6 else (server.ip, client.ip)
    common = ["-a", target, "-C", count, "-S", size, "-V"]
    listener = server.guest.start(["rping", "-s", *common])
    server.guest.wait_rdma_listening(RPING_PORT)
    out = client.guest.run(["rping", "-c", "-I", source, "-v", *common]).out
    listener.wait()
    assert out.count("ping data: rdma-ping-") == count, out


def perftest(server, client, tool, *options, rdma_cm=False, size=65536, iterations=50):
    """Return the client's output, having checked its line of results."""
    def command(end):
        connect = ["-R"] if rdma_cm else ["-x", end.gid]
        return [tool, "-d", end.dev, *connect, "-F", "-s", size, "-n", iterations, *options]

    listener = server.guest.start(command(server))
    if rdma_cm:
        server.guest.wait_rdma_listening(EXCHANGE_PORT)
    else:
        server.guest.wait_listening(EXCHANGE_PORT)
    out = client.guest.run(command(client) + [server.ip]).out
    listener.wait()
    assert re.search(rf"^ *{size} +{iterations} +\d", out, re.M), out
    return out
