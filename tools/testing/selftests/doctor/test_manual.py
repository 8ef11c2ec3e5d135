# SPDX-License-Identifier: GPL-2.0-only
"""The manual shows what its commands really do."""
import re

from harness import TOP

from ..lab import stock_tools

PAGE = TOP / "Documentation/admin-guide/troubleshooting.rst"


def shape(text):
    """Without what differs between runs and line widths."""
    return re.sub(r"\s+", " ", re.sub(r"0x[0-9a-f]+|\d+", "N", text)).strip()


def pingpong_errors(guest, net, server_options, client_options):
    server = guest.start(f"exec ibv_rc_pingpong -e -d rxe0 -g {net.a.gid} {server_options}")
    guest.wait_listening(stock_tools.EXCHANGE_PORT)
    result = guest.run(f"ibv_rc_pingpong -e -d rxe1 -g {net.b.gid} {client_options} {net.a.ip}",
                       check=False)
    server.kill()
    server.wait(check=False)
    return result.err


def test_troubleshooting(guest):
    """A refused verb, a refused packet and a silent peer."""
    net = guest.wire()
    guest.dynamic_debug("module rdma_rxe +p")
    guest.dynamic_debug('module rdma_rxe format "call " -p')
    guest.trace("rxe:create_qp", "rxe:drop")
    guest.clear_dmesg()
    printed = guest.run("ibv_rc_pingpong -d rxe0 -r 2000000", check=False).err
    printed += pingpong_errors(guest, net, "-m 1024", "-m 512")
    guest.write("/sys/module/rdma_rxe/parameters/retry_grace", "0")
    guest.run(["nft", "add table inet t; add chain inet t in { type filter hook input priority 0; }"
               "; add rule inet t in udp dport 4791 drop"])
    printed += pingpong_errors(guest, net, "", "")

    printed += guest.dmesg() + guest.read_trace()
    page = PAGE.read_text()
    quoted = re.findall(r"(?:^ +|: )((?:rxe\d: qp#|Failed status|Couldn't create).*)", page, re.M)
    assert len(quoted) >= 10, quoted
    assert not [line for line in quoted if shape(line) not in shape(printed)], printed


def test_containers(guest):
    """The page's script for two namespaces runs as it is printed."""
    page = (TOP / "Documentation/admin-guide/containers.rst").read_text()
    script = re.search(r"as root::\n(.*?)\n\n\S", page, re.S)[1]
    assert guest.run(script).out.count("ping data: rdma-ping-") == 3
