# SPDX-License-Identifier: GPL-2.0-only
"""Creates secret files, reads them, and loads them into the kernel's keyring."""
import ctypes
import errno
import hashlib
import os
import secrets
import shlex
from dataclasses import dataclass, field

from ..errors import Error, explained

MIN_BYTES, MAX_BYTES = 16, 1024
KEY_SPEC_PROCESS_KEYRING = -2


@dataclass(frozen=True)
class Secret:
    # Derived from the file's metadata: it changes with the file, but does not reveal the secret.
    key_name: str
    value: bytes = field(repr=False)

    def load(self) -> str:
        """Add the key. It exists while this process, or an export or mapping that uses it, does."""
        with explained("cannot add a key to the kernel"):
            keyutils = ctypes.CDLL("libkeyutils.so.1", use_errno=True)
            if keyutils.add_key(b"logon", self.key_name.encode(), self.value,
                                ctypes.c_size_t(len(self.value)), KEY_SPEC_PROCESS_KEYRING) < 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return self.key_name


def read(path: str, where: str) -> Secret:
    make = f"rnbdctl secret {shlex.quote(path)}"
    advice = {errno.ENOENT: ("there is no such file",
                             f"copy it from the other host, or make one: {make}")}
    with explained(f"{where}: cannot read {path}", advice):
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            status = os.fstat(file.fileno())
            value = file.read(2 * MAX_BYTES).strip().encode(errors="surrogateescape")
    if status.st_mode & 0o077:
        raise Error(f"{where}: other users have access to {path}", f"chmod 600 {shlex.quote(path)}")
    if not MIN_BYTES <= len(value) <= MAX_BYTES:
        raise Error(f"{where}: {path} must hold {MIN_BYTES} to {MAX_BYTES} bytes",
                    f"remove it, and make another: {make}")
    version = repr((path, status.st_ino, status.st_ctime_ns, status.st_size))
    return Secret(f"rnbd:{hashlib.sha256(version.encode()).hexdigest()[:16]}", value)


def create(path: str) -> None:
    advice = {errno.EEXIST: ("it exists", "choose another name, or remove it if no host uses it")}
    with explained(f"cannot create {path}", advice):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            print(secrets.token_hex(32), file=file, flush=True)
            os.fsync(file.fileno())
