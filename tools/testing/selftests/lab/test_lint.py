# SPDX-License-Identifier: GPL-2.0-only
"""Each check of "make lint"."""
import tempfile
from pathlib import Path

import pytest

from harness import TOP, layers
from harness.host import host_run


@pytest.mark.parametrize("check", ["licence", "checkpatch", "shellcheck", "flake8", "mypy",
                                   "sparse", "layers", "manual"])
def test_lint(log, check):
    # The other core has a test of its own.
    log(host_run("env", "JOBS=1", TOP / "scripts/lint.sh", "--only", check))


def made_up_module(calls):
    """Compiles an object for each name. It has one function, which calls those of the others."""
    def function(name):
        return "in_" + name.replace("/", "_")

    with tempfile.TemporaryDirectory() as directory:
        objects = [Path(directory, f"{name}.o") for name in calls]
        for path, (name, callees) in zip(objects, calls.items()):
            body = "".join(f"void {function(callee)}(void); {function(callee)}();"
                           for callee in callees)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".c").write_text(f"void {function(name)}(void) {{ {body} }}")
            host_run("gcc", "-c", "-o", path, path.with_suffix(".c"))
        return layers.uses(objects)


def test_layers_can_fail():
    """The check names a call that climbs, a file without a layer, and a circle."""
    calls = {"main": ["diag/why", "verbs/qp"], "diag/why": ["transport/qp"],
             "verbs/qp": ["transport/qp", "kernel"], "transport/qp": ["transport/rc/ack", "log"],
             "transport/rc/ack": [], "log": []}
    graph = made_up_module(calls)
    assert not [*layers.climbs(graph, layers.RXE_LAYERS), *layers.circles(graph)]

    graph = made_up_module(calls | {"transport/rc/ack": ["transport/qp"], "stray": [],
                                    "link/udp": ["diag/why"]})
    assert list(layers.climbs(graph, layers.RXE_LAYERS)) == [
        "transport/rc/ack.o uses in_transport_qp of transport/qp.o, in a higher layer",
        "stray.o is in no layer",
        "link/udp.o uses in_diag_why of diag/why.o, in a higher layer"]

    circle, = layers.circles(made_up_module({"a": ["b"], "b": ["c"], "c": ["a"], "d": ["a"]}))
    assert sorted(circle.removeprefix("a circle: ").split("; ")) == [
        "a.o uses in_b of b.o", "b.o uses in_c of c.o", "c.o uses in_a of a.o"], circle
