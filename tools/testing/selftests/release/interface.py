# SPDX-License-Identifier: GPL-2.0-only
"""Lists the names that a tree and its modules offer, and selects those that are promised."""
import json
import re
from pathlib import Path

from harness.build import SUITE
from harness.host import host_run

from ..rnbd.util import Rig

EVENTS = "/sys/kernel/tracing/events"
DEVICE = "/sys/class/infiniband/rxe0"
SYSFS = ("/sys/class/rtrs-client/s", "/sys/class/rtrs-server/s", "/sys/class/rnbd-client/ctl",
         "/sys/class/rnbd-server/ctl", "/sys/block/rnbd0/rnbd")

# Mainline's rdma_rxe has these too. Its counters come first, in this order.
MAINLINE_FILES = ("fw_ver", "node_desc", "node_guid", "node_type", "sys_image_guid")
MAINLINE_COUNTERS = 15
# The manual describes these standard port counters without giving their names.
PORT_COUNTERS = ("port_rcv_data", "port_rcv_packets", "port_rcv_errors", "port_xmit_data",
                 "port_xmit_packets", "port_xmit_discards", "link_downed")


def without_names(declaration):
    """A parameter's name is not part of a prototype."""
    return re.sub(r"(?<=[\w*]) ?(?<![\w])\w+(?=,|\)$)", "", " ".join(declaration.split()))


def rtrs_api(top, guest):
    text = (top / "drivers/infiniband/ulp/rtrs/rtrs.h").read_text()
    text = re.sub(r"/\*.*?\*/|^#[^\n]*", "", text, flags=re.S | re.M)
    definition = re.compile(r"(enum|struct) (\w+) {(.*?)};", re.S)
    for kind, name, body in definition.findall(text):
        members = filter(str.strip, body.split("," if kind == "enum" else ";"))
        for place, member in enumerate(members):
            yield f"rtrs.h {kind} {name} {place}: {without_names(member)}"

    exported = re.findall(r"__ksymtab_(\w+)\t\[rtrs_", guest.read("/proc/kallsyms"))
    for declaration in definition.sub("", text).split(";"):
        if (function := re.search(r"(\w+)\(", declaration)) and function[1] in exported:
            yield f"rtrs.h {without_names(declaration)}"


def files(guest, *arguments):
    return guest.run(["find", *arguments, "-type", "f,l", "!", "-name", "uevent",
                      "!", "-name", "subsystem", "-printf", "%p %m\n"]).out.splitlines()


def parameters(guest):
    """With their defaults."""
    directories = [f"/sys/module/{name}/parameters" for name in SUITE]
    for line in files(guest, *filter(guest.exists, directories)):
        yield f"parameter {line} {guest.read(line.split()[0]).strip()!r}"


def sysfs(guest):
    lines = files(guest, *(f"{path}/" for path in SYSFS), "-name", "power", "-prune", "-o")
    lines += files(guest, f"{DEVICE}/", f"{DEVICE}/ports/1/counters", "-maxdepth", "1")
    return (f"sysfs {line}" for line in lines)


def counters(guest):
    names = guest.run(["rdma", "statistic", "show", "link", "rxe0/1"]).out.split()[2::2]
    assert set(names) | {"lifespan"} == set(guest.listdir(f"{DEVICE}/ports/1/hw_counters"))
    return (f"counter {place} {name}" if place < MAINLINE_COUNTERS else f"counter {name}"
            for place, name in enumerate(names))


def tracepoints(guest):
    out = guest.run(f"cd {EVENTS}; ls -d {{rxe,rtrs,rnbd}}/*/").out
    return (f"tracepoint {event.rstrip('/')}" for event in out.split())


def resource_fields(guest):
    qps = json.loads(guest.run(["rdma", "-j", "-dd", "resource", "show", "qp"]).out)
    return (f"rdma resource qp {key}" for qp in qps for key in qp if key.startswith("drv_"))


def doctor(top, guest):
    program = top / "scripts/rxe-doctor"
    for flag in re.findall(r"--\w+", host_run(program, "--help")):
        yield f"rxe-doctor {flag}"
    report = json.loads(guest.run([program, "--json", "--interval=0", "rxe0"], check=False).out)
    yield from (f"rxe-doctor JSON .{key}" for key in report)
    for finding in report["findings"]:
        yield f"rxe-doctor JSON check {finding['check']}"
        yield from (f"rxe-doctor JSON .findings[].{key}" for key in finding)


def make(top):
    """The targets that have a recipe, and the variables that the help names."""
    rules = host_run("make", "--print-data-base", "--dry-run", "help", cwd=top)
    for target in re.findall(r"^([a-z-]+):(?!=).*\n(?:#.*\n)*\t", rules, re.M):
        yield f"make {target}"
    text = host_run("make", "-s", "help", cwd=top)
    for variable in re.findall(r"\b([A-Z_]+)(?:=|  where)", text):
        yield f"make {variable}="


def offered(top, guest):
    """By the tree at top, and by the modules that the guest loads."""
    for name in SUITE:
        guest.load(name, origin=guest.origin)
    defaults = set(parameters(guest))
    guest.unload("rnbd_server", "rtrs_server")
    Rig(guest).map()
    return defaults.union(rtrs_api(top, guest), sysfs(guest), counters(guest), tracepoints(guest),
                          resource_fields(guest), doctor(top, guest), make(top))


def is_promised(line, manual):
    """Whether the manual's text, or mainline's interface, shows this line's name."""
    def shown(pattern):
        return bool(re.search(rf"(?<!\w){pattern}(?!\w)", manual))

    kind, subject = line.split()[:2]
    name = subject.rpartition("/")[2]
    if kind == "tracepoint":
        return shown(subject) or shown(f"``{name}``") and not subject.startswith("rxe/")
    if kind == "make":
        return name == "all" or (name in manual if name.endswith("=") else shown(f"make {name}"))
    if kind == "counter":
        return subject.isdigit() or shown(name)
    if kind == "sysfs":
        return "@" in name or name in (*MAINLINE_FILES, *PORT_COUNTERS) or shown(name)
    if kind == "parameter":
        return shown(name)
    if kind == "rdma":
        return shown(line.split()[-1].removeprefix("drv_"))
    # The manual includes all of rtrs.h by kernel-doc, and rxe-doctor(8) has its flags and keys.
    return True


def promised(top, lines):
    """The lines that later releases must keep, according to the manual of the tree at top."""
    pages = [top / "README", *filter(Path.is_file, top.glob("Documentation/**/*"))]
    manual = "\n".join(page.read_text() for page in pages)
    return {line for line in lines if is_promised(line, manual)}
