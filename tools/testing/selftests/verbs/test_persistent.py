# SPDX-License-Identifier: GPL-2.0-only
"""FLUSH to an emulated NVDIMM."""
import uuid

from harness import wait_until
from harness.host import Kernel
from harness.qemu import Hardware
from harness.session import booted

from . import conformance

NVDIMM = ("-machine", "nvdimm=on", "-m", "slots=1,maxmem=4G",
          "-object", "memory-backend-ram,id=pmem,size=128M", "-device", "nvdimm,memdev=pmem")
BUS = "/sys/bus/nd"


def make_dax_device(guest):
    guest.run(["modprobe", "-a", "nfit", "dax_pmem", "device_dax"])
    wait_until(lambda: guest.exists(f"{BUS}/devices/dax0.0"), "the NVDIMM's region")
    wait_until(lambda: guest.exists(f"{BUS}/devices/namespace0.0"), "its namespace")
    for name, value in (("uuid", str(uuid.uuid4())), ("mode", "ram"),
                        ("namespace", "namespace0.0")):
        guest.write(f"{BUS}/devices/dax0.0/{name}", value)
    guest.write(f"{BUS}/drivers/dax_pmem/bind", "dax0.0")
    wait_until(lambda: guest.exists("/dev/dax0.0"), "the DAX device")
    return "/dev/dax0.0"


def test_flush(log):
    """A range and a whole region are flushed, and ordinary memory is refused. DAX is paged."""
    with booted(Hardware(Kernel.named("stock"), extra=NVDIMM, parallel=False), log) as guest:
        guest.begin("ours", 600)
        options = (*conformance.between(guest.wire()), "-d", make_dax_device(guest))
        conformance.run(guest, options, "persistent/*", "memory/kind/dax")
        guest.check_kernel_log()
