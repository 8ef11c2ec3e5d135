# SPDX-License-Identifier: GPL-2.0-only
"""Formats the data from status.py for Prometheus. rnbdctl(8) lists the metrics."""
import itertools
import os
from typing import Any
from urllib.parse import quote

from .health import Level

Data = dict[str, Any]
Labels = dict[str, str]

# The upper bound of the kernel's first bucket. Each following bound doubles; the last is +Inf.
FIRST_BUCKET_US = 16


def _label(value: str) -> str:
    """Escape a label reversibly, so that no client can choose a name that gives another's label."""
    return quote(os.fsencode(value), safe="/:@+!")


class Metrics:
    """Collects samples by family, because the format requires each family to be contiguous."""

    def __init__(self) -> None:
        self._families: dict[str, list[str]] = {}

    def add(self, kind: str, name: str, description: str, labels: Labels, value: float,
            suffix: str = "") -> None:
        name = f"rnbd_{name}"
        lines = self._families.setdefault(
            name, [f"# HELP {name} {description}", f"# TYPE {name} {kind}"])
        pairs = ",".join(f'{key}="{_label(text)}"' for key, text in labels.items())
        lines.append(f"{name}{suffix}{{{pairs}}} {value:{'d' if isinstance(value, int) else ''}}")

    def gauge(self, name: str, description: str, labels: Labels, value: float) -> None:
        self.add("gauge", name, description, labels, value)

    def counter(self, name: str, description: str, labels: Labels, value: int) -> None:
        self.add("counter", f"{name}_total", description, labels, value)

    def histogram(self, name: str, description: str, labels: Labels, counters: Data) -> None:
        *bounded, total = itertools.accumulate(counters["buckets"])
        for index, count in enumerate(bounded):
            bound = str((FIRST_BUCKET_US << index) / 1e6)
            self.add("histogram", name, description, {**labels, "le": bound}, count, "_bucket")
        self.add("histogram", name, description, {**labels, "le": "+Inf"}, total, "_bucket")
        self.add("histogram", name, description, labels, counters["ns"] / 1e9, "_sum")
        self.add("histogram", name, description, labels, total, "_count")

    def __str__(self) -> str:
        return "\n".join(itertools.chain(*self._families.values()))


def _io(metrics: Metrics, side: str, labels: Labels, io: Data) -> None:
    for kind, counters in io.items():
        each = {**labels, "op": kind}
        metrics.counter(f"{side}_requests", "Requests that have succeeded.", each,
                        counters["requests"])
        metrics.counter(f"{side}_bytes", "Bytes of successful requests.", each, counters["bytes"])
        metrics.counter(f"{side}_errors", "Requests that have failed.", each, counters["errors"])
        metrics.histogram(f"{side}_request_duration_seconds",
                          "Latency of successful requests.", each, counters)


def _mapping(metrics: Metrics, mapping: Data) -> None:
    labels = {"mapping": mapping["name"] or mapping["device"]}
    details = {key: mapping[key] or "" for key in (
        "device", "export", "session", "access", "closed_reason", "server_version")}
    metrics.gauge("client_info", "Details of a mapping.", {**labels, **details}, 1)
    for name, description, value in (
            ("open", "Whether its I/O goes to the server.", mapping["state"] == "open"),
            ("held", "Whether its I/O waits for the server.", mapping["held_reason"] == "reopen"),
            ("fenced", "Whether the server has fenced this mapping.",
             mapping["closed_reason"] == "fenced"),
            ("held_requests", "Requests that wait on this host.", mapping["held_requests"]),
            ("unflushed_writes", "Writes that may be only in the server's cache.",
             mapping["unflushed_writes"])):
        metrics.gauge(f"client_{name}", description, labels, value)
    _io(metrics, "client", labels, mapping["io"])


def _path(metrics: Metrics, session: str, path: Data) -> None:
    labels = {"session": session, **{key: path[key].removeprefix("ip:")
                                     for key in ("source", "destination")}}
    metrics.gauge("client_path_up", "Whether a path is connected.", labels,
                  path["state"] == "connected")
    metrics.gauge("client_path_latency_seconds", "Round trip of the last heartbeat.", labels,
                  path["latency_ns"] / 1e9)
    metrics.counter("client_path_reconnects", "How often the path has reconnected.", labels,
                    path["reconnects"])


def _user(metrics: Metrics, user: Data) -> None:
    labels = {"export": user["export"] or user["device"], "client": user["session"]}
    details = {key: user[key] or "" for key in ("access", "client_version")}
    metrics.gauge("server_info", "A client that has an export open.", {**labels, **details}, 1)
    metrics.gauge("server_paths", "Number of the client's paths.", labels, len(user["addresses"]))
    metrics.gauge("server_stuck", "Whether a request is over a second old.", labels,
                  user["state"] == "stuck")
    _io(metrics, "server", labels, user["io"])


def render(data: Data, level: Level) -> str:
    metrics = Metrics()
    metrics.gauge("health", "0 is well, 1 degraded and 2 failed.", {}, level)
    for side, version in data["versions"].items():
        metrics.gauge("module_info", "A module that is loaded.",
                      {"module": f"rnbd_{side}", "version": version}, 1)
    for mapping in data["mappings"]:
        _mapping(metrics, mapping)
    for session, paths in {each["session"]: each["paths"] for each in data["mappings"]}.items():
        for path in paths:
            _path(metrics, session, path)
    served = {each["name"]: data["listening"] and not each["failed"] for each in data["exports"]}
    for name, up in {**served, **dict.fromkeys(data["missing_exports"], False)}.items():
        metrics.gauge("server_export_up", "Whether an export is served.", {"export": name}, up)
    for user in data["users"]:
        _user(metrics, user)
    return str(metrics)
