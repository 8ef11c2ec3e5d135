# SPDX-License-Identifier: GPL-2.0-only
"""How the runs of a mainline requester end on a bad network, with a responder in another guest."""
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
# Seconds without the end of any run, after which the requester's kernel counts as hung.
PATIENCE = 90


def ask(responder: Guest, requester: Guest, case: Case, first: int) -> dict[int, str]:
    """Returns the last word on each run that began before the end, or before a crash."""
    net = responder.connect(requester)
    if responder.provider == "ours":
        # netem would take a whole batch, where it takes one of mainline's packets.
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
        # Only a requester's kernel that has died or hung is an outcome.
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
            if not (news := ask(responder, requester, case, first)):
                raise Failure("no run began")
            ends.update(news)
    outcomes = [word.replace("began", "crashed") for word in ends.values()]
    return [Sample("rdma", len(outcomes), 0,
                   figures={name: outcomes.count(name) for name in OUTCOMES})]
