# SPDX-License-Identifier: GPL-2.0-only
"""rxe secure: IPsec for all of this host's RoCE, with keys that strongSwan negotiates."""
import argparse
import os
import shutil
from pathlib import Path
from typing import Any, Optional, Sequence

from ..errors import Error, explained
from ..rnbd import edit, encryption, secret, values
from ..rnbd.config import DEFAULT_PATH
from ..system import has_systemd, locked, read, replace_file, run, write
from . import secure_config as config
from . import secure_state as state
from .result import Result, lines
from .secure_config import Network

UNIT = "rxe-secure.service"
KERNEL_HINT = "the kernel needs CONFIG_XFRM_USER and CONFIG_INET_ESP"


def network(text: str) -> Network:
    try:
        return values.network(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"expected {error}, not {text!r}") from None


def add_arguments(parser: Any) -> None:
    add = parser.add_argument
    add("peers", type=network, nargs="*", metavar="PEER",
        help="an address or a prefix; without any, show the state")
    add("--secret-file", metavar="FILE", help="the secret that all these hosts share")
    add("--cert", type=Path, metavar="FILE", help="instead: this host's certificate, in PEM")
    add("--key", type=Path, metavar="FILE", help="its private key")
    add("--ca", type=Path, metavar="FILE", help="the CA that has signed the peers' certificates")
    add("--allow-clear", type=network, action="append", default=[], metavar="ADDRESS[/BITS]",
        help="let this host's RoCE pass unencrypted; may be repeated")
    add("--off", action="store_true", help="go back to RoCE in the clear")


def _check_arguments(args: argparse.Namespace) -> None:
    certificates = [args.cert, args.key, args.ca]
    if not args.peers and any([args.secret_file, *certificates, args.allow_clear]):
        args.parser.error("name the peers too: each run replaces all the settings")
    if args.peers and args.off:
        args.parser.error("--off takes no peers")
    if args.peers and (any(certificates) if args.secret_file else not all(certificates)):
        args.parser.error("give either --secret-file, or --cert, --key and --ca")
    if both := state.overlapping(args.peers, args.allow_clear):
        args.parser.error(f"{config.address_of(both)} cannot be both a peer and in the clear")


def _check_mappings_and_exports(guard: state.Guard) -> None:
    # With no exemptions there is nothing to check, so do not let a broken rnbd.conf get in the way.
    if guard.is_loaded and not guard.clear:
        return
    for what, hosts in encryption.requirements(edit.load(DEFAULT_PATH)):
        if not guard.is_loaded or state.overlapping(guard.clear, hosts):
            raise Error(f"{what} requires encryption, so nothing was changed",
                        f"first remove that setting from {DEFAULT_PATH}")


def _read_credentials(args: argparse.Namespace) -> dict[Path, str]:
    # Import it here, because loading OpenSSL would slow down every other command.
    import ssl

    texts = {}
    for option, target in config.CREDENTIALS.items():
        with explained(f"--{option}"):
            texts[target] = getattr(args, option).read_text("utf-8-sig", "surrogateescape")
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_cert_chain(args.cert, args.key, password="")
        context.load_verify_locations(args.ca)
    except ssl.SSLError as error:
        raise Error(f"cannot use those certificates: {error.reason or 'not PEM'}",
                    "give PEM files, and the certificate's own key without a passphrase") from None
    return texts


def _start_daemon() -> None:
    if not shutil.which("swanctl"):
        raise Error("strongSwan is not installed",
                    "apt install charon-systemd libstrongswan-standard-plugins")
    if has_systemd():
        run("systemctl", "start", "strongswan.service", hint="systemctl status strongswan")
    elif state.list_associations() is None:
        raise Error("strongSwan is not running, and there is no systemd to start it",
                    "start charon-systemd")


def _disconnect(peers: Sequence[Network]) -> None:
    for peer in peers:
        run("swanctl", "--terminate", "--force", "--ike", config.connection_name(peer))


def _delete_policies(priority: int) -> None:
    run("ip", "xfrm", "policy", "deleteall", "priority", str(priority), hint=KERNEL_HINT)


def _load_connections() -> None:
    run("swanctl", "--load-all", "--noprompt", hint="journalctl -u strongswan")


def _switch_on(args: argparse.Namespace) -> None:
    peers, old_peers = list(dict.fromkeys(args.peers)), state.peers()
    key: Optional[bytes] = None
    if args.secret_file:
        key = secret.read(os.path.abspath(args.secret_file), "--secret-file").value
    files = {} if key else _read_credentials(args)
    files[config.CONNECTIONS] = config.connections(peers, key)
    _check_mappings_and_exports(state.Guard(True, args.allow_clear))
    _start_daemon()
    replace_file(config.DAEMON, config.DAEMON_TEXT)
    write(config.RETRY_SYSCTL, config.RETRY_SECONDS)

    # From here on, a failure leaves RoCE blocked instead of unencrypted.
    config.POLICIES.parent.mkdir(exist_ok=True)
    replace_file(config.POLICIES, config.policies(peers, args.allow_clear))
    _delete_policies(config.CLEAR_PRIORITY)
    run("ip", "-batch", str(config.POLICIES), hint=KERNEL_HINT)
    if has_systemd():
        run("systemctl", "enable", "--now", UNIT, hint="install rxe-suite's units")

    # If the credentials have changed, discard the keys that were negotiated with the old ones.
    if any(read(path) != text.strip() for path, text in files.items()):
        for path in config.CREDENTIALS.values():
            path.unlink(missing_ok=True)
        for path, text in files.items():
            replace_file(path, text, 0o600)
        run("swanctl", "--load-creds", "--clear", "--noprompt", hint="journalctl -u strongswan")
        _disconnect(old_peers)
    _load_connections()


def _switch_off() -> None:
    _check_mappings_and_exports(state.Guard(False, []))
    old_peers = state.peers()
    for path in (config.CONNECTIONS, config.DAEMON, *config.CREDENTIALS.values()):
        path.unlink(missing_ok=True)
    if state.list_associations() is not None:
        _load_connections()
        _disconnect(old_peers)
    if has_systemd():
        run("systemctl", "disable", "--now", UNIT)
    config.POLICIES.unlink(missing_ok=True)
    for priority in (config.CLEAR_PRIORITY, config.BLOCK_PRIORITY):
        _delete_policies(priority)


def secure(args: argparse.Namespace) -> Result:
    _check_arguments(args)
    with locked("rxe-secure"):
        if args.off:
            _switch_off()
        elif args.peers:
            _switch_on(args)
    if not (found := state.collect(probe=True)):
        return Result({"on": False}, "RoCE is not encrypted.")
    text = state.describe(found)
    for problem in found["problems"]:
        text += [problem["message"], f"  next: {problem['hint']}"]
    # During set-up, a silent peer is not a failure: it may just not have been set up yet.
    failed = "wrong-key" in found["peers"].values() if args.peers else found["problems"]
    return Result({"on": True, **found}, lines(text), int(bool(failed)))
