# SPDX-License-Identifier: GPL-2.0-only
"""Boots a single guest outside pytest's fixtures, for programs and for tests on the host."""
import argparse
from contextlib import contextmanager
from typing import Callable, Iterator

from . import build
from .errors import Failure, Timeout
from .guest import Guest
from .host import KERNELS, Kernel
from .qemu import Hardware


def kernel_argument(description: str) -> Kernel:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--kernel", choices=KERNELS, default="stock")
    kernel = Kernel.named(parser.parse_args().kernel)
    build.suite_modules(kernel)
    print("Booting it", flush=True)
    return kernel


@contextmanager
def booted(hardware: Hardware, log: Callable[[str], None] = lambda text: None,
           terminal: bool = False, plain: bool = False) -> Iterator[Guest]:
    """A plain guest lacks the modules and the routing that the tests' networks need."""
    guest = Guest(hardware, log, terminal=terminal)
    try:
        if plain:
            guest.qemu.wait_booted()
        else:
            guest.wait_booted()
        yield guest
    except Failure as error:
        raise Failure(f"{error}\n{guest.post_mortem(isinstance(error, Timeout))}") from error
    finally:
        guest.qemu.close()
