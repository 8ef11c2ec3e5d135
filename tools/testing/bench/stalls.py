# SPDX-License-Identifier: GPL-2.0-only
"""Counts how a mainline requester's runs end on a lossy network. The responder is a guest too."""
import re
from contextlib import closing
from typing import Callable

from harness import Failure
from harness.guest import Guest
from harness.rig import Needs, Rig

from .cases import Case
from .measure import words
from .sample import Sample

OUTCOMES = ("completed", "stalled", "failed", "corrupt", "crashed")
NEEDS = Needs("stock", "mainline", 1536, 2, "", parallel=False, count_instructions=False)
# The requester's kernel counts as hung if no run ends for this many seconds.
PATIENCE = 90


def ask(responder: Guest, requester: Guest, case: Case, first: int) -> dict[int, str]:
    """Return the last reported state of each run that began."""
    net = responder.connect(requester)
    if responder.provider == "ours":
        # With batching, netem would drop a whole batch of ours but one packet of mainline's.
        responder.write(f"/sys/class/infiniband/{net.a.dev}/batching", 0)
    net.netem(case.netem)
    server = responder.start(["stall-load", "serve", net.a.ip])
    server.wait_for("serving")
    settings = {**case.settings, "first": first}
    client = requester.start(["stall-load", "ask", net.b.ip, net.a.ip, *words(settings)])
    try:
        for run in range(first, settings["last"] + 1):
            client.wait_for(f"^run {run} (?!began)", PATIENCE)
    except Failure as error:
        # A crash or hang of the requester's kernel is a result. A program's exit is an error.
        if not client.running or not server.running:
            raise Failure(f"{error}\n{server.err}") from None
        requester.log(requester.post_mortem(hung=False))
    requester.log(client.err)
    responder.log(server.err)
    if responder.provider == "ours":
        responder.check_kernel_log()
    return {int(run): word for run, word in re.findall(r"^run (\d+) (\w+)$", client.out, re.M)}


def measure(case: Case, contender: str, log: Callable[[str], None]) -> list[Sample]:
    ends: dict[int, str] = {}
    while (first := max(ends, default=0) + 1) <= case.settings["last"]:
        with closing(Rig(NEEDS, "stock")) as rig:
            rig.log = log
            rig.boot()
            rig.begin(contender, timeout=3600, seed=0, soak=0)
            responder, requester = rig.guests
            if not (states := ask(responder, requester, case, first)):
                raise Failure("no run began")
            ends.update(states)
    outcomes = [word.replace("began", "crashed") for word in ends.values()]
    return [Sample("rdma", len(outcomes), 0,
                   figures={name: outcomes.count(name) for name in OUTCOMES})]
