# SPDX-License-Identifier: GPL-2.0-only
"""Builds what guests load and run, under build/."""
import functools
import os
import re
import shutil
from pathlib import Path
from typing import Mapping, Union
from unittest import SkipTest

from .errors import Failure
from .host import BUILD, JOBS, SYSTEM_PATH, TESTING, TOP, Kernel, host_run, locked, prepare

# The suite's modules, in an order in which they can be unloaded.
SUITE = ("rnbd_client", "rnbd_server", "rtrs_client", "rtrs_server", "rtrs_core", "rdma_rxe")
BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay", "configfs")
NO_DEBUG_INFO = ("CONFIG_DEBUG_INFO=", "CONFIG_DEBUG_INFO_BTF_MODULES=", "CONFIG_PAHOLE_VERSION=0")
# With fewer garbage collections, gcc generates the same code in a third less time.
FEWER_COLLECTIONS = "--param=ggc-min-heapsize=1048576"
HEADER_DIRECTORIES = ("include", "drivers/infiniband/ulp/rtrs", "drivers/block/rnbd")

# Set before the first build to instrument the suite for gcov.
coverage = False


def module_name(path: Union[str, Path]) -> str:
    return Path(path).stem.replace("-", "_")


def is_source(path: Path) -> bool:
    return path.name in ("Kbuild", "Makefile") or \
        path.suffix in (".c", ".h", ".S", ".sh", ".mk") and not path.name.endswith(".mod.c")


def link_sources(directory: Path, sources: Mapping[str, Union[str, Path]]) -> None:
    """Mirror sources as symbolic links: kbuild puts objects beside an external module's source."""
    wanted = {}
    for name, source in sources.items():
        source = Path(source)
        if source.is_dir():
            wanted.update({directory / name / path.relative_to(source): path
                           for path in source.rglob("*") if is_source(path)})
        else:
            wanted[directory / name] = source
    for link in list(directory.rglob("*")):
        if link.is_symlink() and wanted.get(link) != link.readlink():
            link.unlink()
    for link, source in wanted.items():
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)


def make_modules(kernel: Kernel, directory: Path, *arguments: str, flags: str = "") -> str:
    return host_run(kernel.directory / "make", "-s", f"-j{JOBS}", "-C", kernel.build,
                    f"M={directory}", f"KCFLAGS={FEWER_COLLECTIONS} {flags}", *NO_DEBUG_INFO,
                    *arguments, "modules")


def kbuild(kernel: Kernel, directory: Path, *arguments: str, flags: str = "") -> None:
    output = make_modules(kernel, directory, *arguments, flags=flags)
    if "warning" in output.lower():
        raise Failure(f"building {directory} gave warnings\n{output}")


def built_modules(directory: Path) -> dict[str, Path]:
    paths = (directory / line for line in (directory / "modules.order").read_text().splitlines())
    return {module_name(path): path.with_suffix(".ko") for path in paths}


def suite_directory(kernel: Kernel) -> str:
    return kernel.directory.name + ("/coverage" if coverage else "/suite")


def suite_arguments(kernel: Kernel) -> list[str]:
    """Lint reuses the build for the stock kernel, so that build has W=1."""
    return ["GCOV_PROFILE=y"] * coverage + ["W=1"] * (kernel.name == "stock")


def build_suite(kernel: Kernel, where: str, *arguments: str) -> dict[str, Path]:
    with locked(where) as directory:
        print(f"Building the modules for {kernel.release}", flush=True)
        link_sources(directory, {name: TOP / name
                                 for name in ("Kbuild", "drivers", "include", "scripts/compat")
                                 if (TOP / name).exists()})
        # Without -Werror, an object that gave a warning would be up to date the next time.
        kbuild(kernel, directory, *arguments, flags="-Werror")
        return built_modules(directory)


@functools.cache
def suite_modules(kernel: Kernel) -> dict[str, Path]:
    """Our modules and their KUnit modules, by name."""
    return build_suite(kernel, suite_directory(kernel), *suite_arguments(kernel))


def provider_without_diagnostics(kernel: Kernel) -> Path:
    return build_suite(kernel, f"{kernel.directory.name}/no-diag", "DIAG=0", "PROVIDER_ONLY=1",
                       "W=1")["rdma_rxe"]


def sparse_findings(kernel: Kernel) -> str:
    """Run sparse with its endianness checks, and return the findings in our own files."""
    suite_modules(kernel)
    with locked(suite_directory(kernel)) as directory:
        # sparse does not see a cleanup guard unlock, so lock balance is left to lockdep.
        output = make_modules(kernel, directory, *suite_arguments(kernel), "C=2",
                              "CF=-D__CHECK_ENDIAN__ -Wno-context", flags="-Werror")
    return "\n".join(line for line in output.splitlines()
                     if f"{directory}/" in line and re.search(": (warning|error)", line))


def module_path(kernel: Kernel, name: str, origin: str) -> Path:
    """origin is "ours", "mainline" or "release"."""
    if origin == "ours":
        return suite_modules(kernel)[name]
    if origin == "mainline":
        shipped = kernel.directory / "mainline" / f"{name}.ko"
        if shipped.exists():
            return shipped
        if not kernel.release.startswith("6.12."):
            # pytest takes this as a skip, and other callers need no pytest for it.
            raise SkipTest(f"mainline's {name} is built from the 6.12 source, for 6.12 only")
    return {module_name(path): path for path in prepare(origin, kernel.name).glob("*.ko")}[name]


def build_external(kernel: Kernel, name: str, sources: Mapping[str, Union[str, Path]],
                   *arguments: str) -> Path:
    """Build modules that may use ours. sources maps names in the build to files or directories."""
    suite_modules(kernel)
    suite = BUILD / suite_directory(kernel)
    includes = " ".join([*(f"-I{TOP / path}" for path in HEADER_DIRECTORIES),
                         f"-idirafter {TOP}/scripts/compat/include -include {suite}/probes.h"])
    with locked(f"{kernel.directory.name}/external/{name}") as directory:
        link_sources(directory, sources)
        # kbuild does not notice that the versions of the suite's symbols have changed.
        own = directory / "Module.symvers"
        if own.exists() and own.stat().st_mtime < (suite / own.name).stat().st_mtime:
            own.unlink()
        kbuild(kernel, directory, f"KBUILD_EXTRA_SYMBOLS={suite}/Module.symvers", *arguments,
               flags=includes)
        return directory


@functools.cache
def module_info(module: Path, field: str) -> str:
    return host_run("modinfo", "-F", field, module).strip()


def dependencies(module: Path) -> list[str]:
    return [module_name(name) for name in module_info(module, "depends").split(",") if name]


def is_module(kernel: Kernel, name: str) -> bool:
    """Whether the kernel comes with this module, as a file."""
    index = kernel.directory / "lib/modules" / kernel.release / "modules.dep"
    return f"/{name}.ko:" in index.read_text().replace("-", "_")


def programs_directory(arm: bool) -> str:
    return "programs-arm64" if arm else "programs"


def make_programs(arm: bool, target: str) -> Path:
    compiler = [f"CC=aarch64-linux-gnu-gcc --sysroot={prepare('arm64')}"] if arm else []
    with locked(programs_directory(arm)) as directory:
        host_run("make", "-s", f"-j{JOBS}", "-C", TESTING / "selftests", f"O={directory}",
                 *compiler, target)
        return directory


@functools.cache
def programs(arm: bool = False) -> Path:
    return make_programs(arm, "all")


@functools.cache
def agent(arm: bool) -> Path:
    return make_programs(arm, "agent") / "agent"


@functools.cache
def boot_modules(kernel: Kernel) -> list[Path]:
    lines = host_run("modprobe", "-C", os.devnull, "-d", kernel.directory, "-S", kernel.release,
                     "--show-depends", "-a", *BOOT_MODULES).splitlines()
    return list(dict.fromkeys(Path(line[len("insmod "):].strip())
                              for line in lines if line.startswith("insmod ")))


def initramfs_files(kernel: Kernel) -> dict[str, Path]:
    path = f"{prepare('arm64')}/bin" if kernel.is_arm else SYSTEM_PATH
    return {"busybox": Path(shutil.which("busybox", path=path) or "busybox"),
            "init": TESTING / "guest/init", "agent": agent(kernel.is_arm),
            **{f"boot-modules/{order:02}-{module.name}": module
               for order, module in enumerate(boot_modules(kernel))}}


def write_initramfs(kernel: Kernel, directory: Path) -> None:
    root = directory / "initramfs"
    for name in ("boot-modules", "dev", "proc"):
        (root / name).mkdir(parents=True)
    for name, path in initramfs_files(kernel).items():
        shutil.copy(path, root / name)
    host_run("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0 >../initramfs.cpio", cwd=root)
