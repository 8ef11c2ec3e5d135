# SPDX-License-Identifier: GPL-2.0-only
"""Runs the benchmark between two real hosts, through ssh and host_agent.py."""
import dataclasses
import ipaddress
import json
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Optional

from harness import Failure

from . import host_agent, report
from .cases import Case
from .figures import computed, cost, goodput, over_tcp
from .measure import load_arguments
from .sample import Results, parse_samples

HERE = Path(__file__).parent
SOURCES = ("lib/measure.[ch]", "rdma-load/*.[ch]")
CONTENDERS = ("ours", "mainline", "tcp")
SETTINGS = {"warmup": 500, "ms": 2000, "limit": 20000}
# This much more time is allowed for a run's set-up.
SETUP_SECONDS = 100
SSH = ("ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=60",
       "-o", "ServerAliveInterval=30")
# The first line of input is the agent's source. sudo would drop SSH_CONNECTION.
BOOTSTRAP = ('exec $([ "$(id -u)" = 0 ] || echo sudo -n) python3 -I -c '
             '"import json, sys; exec(json.loads(sys.stdin.readline()))" "$SSH_CONNECTION"')
TABLE = report.Table("Microseconds per message / Mbit/s, by the wall clock", (cost, goodput))


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Remote:
    """The agent on one host."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.changed = False
        self._restored: Optional[list[str]] = None
        # In its own session, ssh survives Ctrl-C and can report that the host was restored.
        self._ssh = subprocess.Popen([*SSH, "--", name, shlex.join(["sh", "-c", BOOTSTRAP])],
                                     stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                                     errors="replace", start_new_session=True)
        self._send(Path(host_agent.__file__).read_text())

    def _send(self, content: Any) -> None:
        assert self._ssh.stdin
        # If ssh has ended, the next read reports it.
        with suppress(BrokenPipeError):
            print(json.dumps(content), file=self._ssh.stdin, flush=True)

    def _receive(self) -> dict[str, Any]:
        """Returns an empty reply at the end of the output."""
        assert self._ssh.stdout
        for line in self._ssh.stdout:
            if line.startswith(host_agent.REPLY):
                reply: dict[str, Any] = json.loads(line.removeprefix(host_agent.REPLY))
                self._restored = reply.get("restored")
                return reply
        return {}

    def call(self, method: str, *arguments: Any) -> Any:
        self._send([method, *arguments])
        reply = self._receive()
        if "result" not in reply:
            raise Failure(f"{self.name}: " + reply.get(
                "error", "the connection has ended. ssh must log in without a prompt, as root or "
                         "as a user of sudo without a password, and the host needs python3"))
        return reply["result"]

    def close(self) -> None:
        """End the agent's input, and wait until it has restored the host."""
        assert self._ssh.stdin
        with suppress(BrokenPipeError):
            self._ssh.stdin.close()
        while self._receive():
            pass
        self._ssh.wait()
        if self._restored:
            raise Failure(f"{self.name} could not be restored: {'; '.join(self._restored)}")
        if self.changed and self._restored is None:
            raise Failure(f"{self.name} has not confirmed that it is restored. It restores itself "
                          f"within {host_agent.IDLE_SECONDS // 60} minutes; check \"rdma link\"")
        if self.changed:
            progress(f"{self.name}: rdma_rxe is as it was before")


def two_words(text: str, what: str) -> list[str]:
    words = text.replace(",", " ").split()
    if len(words) != 2 or any(word.startswith("-") for word in words):
        raise Failure(f"give two {what}, the server's and then the client's, not {text!r}")
    return words


def parse_addresses(text: Optional[str]) -> list[Optional[str]]:
    try:
        return [str(ipaddress.ip_address(word)) for word in two_words(text, "addresses")] \
            if text else [None, None]
    except ValueError as error:
        raise Failure(str(error)) from None


def runnable(cases: list[Case]) -> list[Case]:
    """The other cases set up a network of their own."""
    if found := [dataclasses.replace(case, settings={**SETTINGS, **case.settings})
                 for case in cases if case.group in ("wire", "scale") and case.mtu == 1500]:
        return found
    raise Failure("those cases need an emulated network; choose from wire and scale")


@dataclasses.dataclass
class Pair:
    server: Remote
    client: Remote
    # These describe each host, for the first table.
    facts: list[dict[str, str]]
    results: Results = dataclasses.field(default_factory=dict)
    failed: list[str] = dataclasses.field(default_factory=list)

    def call(self, method: str, *arguments: Any) -> list[Any]:
        return [host.call(method, *arguments) for host in (self.server, self.client)]

    def measure(self, case: Case, contender: str) -> None:
        before = self.call("packets_sent") if contender != "tcp" else []
        target, source = (facts["address"] for facts in self.facts)
        status, output = self.client.call(
            "measure", load_arguments(case, contender, source, target),
            SETUP_SECONDS + case.settings["limit"] // 1000)
        if status:
            self.failed.append(f"{case.name} {contender}")
            progress(f"{self.failed[-1]} failed: {output.strip()}")
            return
        if before and not all(now > then for now, then in zip(self.call("packets_sent"), before)):
            raise Failure(f"the packets of {case.name} did not go through rdma_rxe")
        self.results.setdefault(case.name, {})[contender] = parse_samples(output)
        progress(f"{case.name} {contender}: {report.cell(TABLE, self.results, case, contender)}")

    def run(self, cases: list[Case], contenders: list[str]) -> None:
        self.call("build", {str(path.relative_to(HERE)): path.read_text()
                            for pattern in SOURCES for path in HERE.glob(pattern)})
        for host in (self.server, self.client):
            host.changed = True
            host.call("take_over")
        for contender in contenders:
            if contender == "tcp":
                self.call("use", None)
            elif all(contender in found for found in self.call("providers")):
                for facts, module in zip(self.facts, self.call("use", contender)):
                    facts[f"rdma_rxe, {contender}"] = module
            else:
                progress("A host does not have mainline's rdma_rxe, so that column is empty")
                continue
            self.server.call("serve")
            for case in cases:
                if contender in case.contenders:
                    self.measure(case, contender)

    def tables(self, cases: list[Case]) -> str:
        """They name no host and no address, so that the user can pass them on."""
        server, client = self.facts
        hosts = [[name, server[name], client[name]] for name in server if name != "address"]
        rows = []
        for case in cases:
            if runs := self.results.get(case.name):
                ratio = computed(over_tcp, self.results, case, "ours")
                rows.append([case.name,
                             *(report.cell(TABLE, self.results, case, name) if name in runs else ""
                               for name in CONTENDERS),
                             "-" if ratio is None else report.number(ratio)])
        return "\n".join([report.layout([["host", "server", "client"], *hosts]),
                          f"{TABLE.title}:\n",
                          report.layout([["case", *CONTENDERS, "time/TCP"], *rows])])


def run(names: str, addresses: Optional[str], cases: list[Case], only: list[str]) -> None:
    wanted = list(zip(two_words(names, "hosts"), parse_addresses(addresses)))
    cases = runnable(cases)
    if unknown := set(only).difference(CONTENDERS):
        raise Failure(f"{unknown.pop()} cannot be measured between hosts")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    remotes: list[Remote] = []
    try:
        facts = []
        for name, address in wanted:
            remotes.append(Remote(name))
            facts.append(remotes[-1].call("inspect", address))
        pair = Pair(remotes[0], remotes[1], facts)
        pair.run(cases, [name for name in CONTENDERS if not only or name in only])
        print(pair.tables(cases), flush=True)
        errors = [f"failed: {', '.join(pair.failed)}"] if pair.failed else []
    except KeyboardInterrupt:
        errors = ["interrupted"]
    except Failure as error:
        errors = [str(error)]
    # After a second Ctrl-C the hosts still restore themselves, but nobody waits for that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The client goes first, so that its last run does not lose its server.
    for remote in reversed(remotes):
        try:
            remote.close()
        except Failure as error:
            errors.append(str(error))
    if errors:
        raise Failure("\n".join(errors))
