# SPDX-License-Identifier: GPL-2.0-only
"""rnbdctl's file and command line, which need no guest."""
import json
import re
import subprocess
import tempfile

from harness import TOP

from .table import RNBDCTL

# Version 1, as it was first released. Every later rnbdctl must read it alike.
FILE = """\
# A comment.
[rnbd]
version = 1

[export Data]
device = /srv/my data#1%.img  # and another
clients = 192.0.2.2=rw, 192.0.2.0/24=ro, 2001:db8::/64=migration, 192.0.2.7=none
uuid = 0b7c2a6e-3f41-4d58-9c10-5a6b7c8d9e0f
secret_file = /etc/rnbd/data.key

; This one too.
[map logs]
paths = 192.0.2.1, 2001:db8::2@2001:db8::1, gid:fe80::1

[map old]
export = /dev/sdb
paths = 192.0.2.9
port = 4321
access = ro
hold_time = 0
session = host-1
"""
MEANING = {
    "exports": [{"name": "Data", "device": "/srv/my data#1%.img",
                 "uuid": "0b7c2a6e-3f41-4d58-9c10-5a6b7c8d9e0f",
                 "secret_file": "/etc/rnbd/data.key",
                 "clients": "192.0.2.2=rw, 192.0.2.0/24=ro, 2001:db8::/64=migration, "
                            "192.0.2.7=none", "client_secrets": "", "encryption": "optional"}],
    "mappings": [{"name": "logs", "export": "logs", "port": 1234, "access": "rw", "hold_time": 600,
                  "session": None, "secret_file": None, "encryption": "optional",
                  "paths": "192.0.2.1, 2001:db8::2@2001:db8::1, gid:fe80::1",
                  "write_through": False},
                 {"name": "old", "export": "/dev/sdb", "port": 4321, "access": "ro", "hold_time": 0,
                  "session": "host-1", "secret_file": None, "paths": "192.0.2.9",
                  "encryption": "optional", "write_through": False}],
    "errors": []}


def rnbdctl(*words):
    return subprocess.run([RNBDCTL, *words], capture_output=True, text=True)


def check(content: bytes):
    with tempfile.NamedTemporaryFile(suffix=".conf") as file:
        file.write(content)
        file.flush()
        result = rnbdctl("check", "--json", "--config", file.name)
    assert not result.stderr, result.stderr
    return result.returncode, json.loads(result.stdout)


def test_as_people_save_it():
    keywords = r"(?m)^\[\w+|^\w+ =|=(rw|ro|none|migration)|= ro$|0b7c.*|db8|gid:|fe80"
    for name, content in {
            "plain": FILE.encode(),
            "crlf": FILE.replace("\n", "\r\n").encode(),
            "cr": FILE.replace("\n", "\r").encode(),
            "byte-order mark": FILE.encode("utf-8-sig"),
            "mark before a header": FILE.partition("\n")[2].encode("utf-8-sig"),
            "tabs": FILE.replace(" = ", "\t=\t").replace("[map ", "[map\t").encode(),
            "uneven indentation": FILE.replace("\nclients", "\n\t clients").encode(),
            "trailing space": FILE.replace("\n", " \t\n").encode(),
            "no last line end": FILE.rstrip().encode(),
            "upper case": re.sub(keywords, lambda found: found[0].upper(), FILE).encode(),
            "hyphens and spaces": FILE.replace("_", "-").replace("2=rw", "2 rw").encode(),
            "comments after ;": re.sub(r"(?m)^[\[a-z].*", r"\g<0> ; old disk", FILE).encode(),
            "quotes": re.sub(r"(?m)= (.*?)(  #.*)?$", r'= "\1"\2', FILE).encode(),
            "quoted names and items": re.sub(r"logs|192.0.2.1\b", r"'\g<0>'", FILE).encode(),
            "lists over lines": FILE.replace(", ", ",  # more\n    ").encode(),
            "lists without commas": FILE.replace(", ", "\n\t").encode(),
            "backslashes": FILE.replace(", ", ", \\\n  ").encode(),
            "latin-1 comment": FILE.replace("A comment", "Caf\xe9").encode("latin-1")}.items():
        assert check(content) == (0, MEANING), name


def test_semicolon_in_a_path():
    """Version 1 has always read it as part of the name of a file that exists."""
    with tempfile.NamedTemporaryFile(suffix=" ; old disk") as image:
        _, output = check(f"[rnbd]\nversion = 1\n[export a]\ndevice = {image.name}".encode())
        assert output["exports"][0]["device"] == image.name


def test_wrong_lines():
    """Each is refused with its number, and a line that may be a secret is not repeated."""
    for line, text, saying in (
            (1, "hunter2", "expected [rnbd]"), (3, "version = 2", "reads version 1"),
            (4, "hunter2", "SETTING = VALUE"), (4, "secret = hunter2", "one of: version"),
            (4, "[DEFAULT]", "[export NAME]"), (5, "[export]", "a name"),
            (5, "[export a/b]", "a name"), (5, "[export Data] x", "[SECTION]"),
            (6, "device = data.img", "absolute"), (7, "clients = 192.0.2.2", "and a right"),
            (7, "clients = 192.0.2.2=rw ; 192.0.2.3=none", "whether ; starts a comment"),
            (7, "clients = 192.0.2.2/24=rw", "no bits set"), (7, "clients = ::1=wo", "none, ro"),
            (7, "clients = 192.0.2.2=rw, ::ffff:192.0.2.2=ro", "only once"),
            (7, "Device = /dev/sda", "twice"), (8, "uuid = 1", "a UUID"),
            (9, "secret_file = hunter2", "absolute"),
            (9, "client_secrets = 192.0.2.2=hunter2", "absolute"),
            (9, "client_secrets = hunter2", "ADDRESS=FILE"),
            (9, "client_secrets = ::1=/a, ::1=/b", "only once"),
            (11, "[map new]", "paths is missing"), (13, "paths =", "as a number"),
            (13, "paths = server.example", "as a number"), (15, "[MAP  logs]", "twice"),
            (16, "export = a b", "without a space"), (18, "port = 65536", "0 to 65535"),
            (20, "hold_time = -1", "0 to 86400"), (21, "session = a.b", "a name"),
            (21, "encryption = yes", "optional or required")):
        lines = FILE.splitlines()
        lines[line - 1] = text
        status, output = check("\n".join(lines).encode())
        message = output["errors"][0]["message"]
        assert status == 1 and f".conf:{line}: " in message and saying in message, (text, message)
        assert "hunter2" not in str(output)
    assert ":23: export Data has the same device" in str(
        check(f"{FILE}[export b]\ndevice = /srv/my data#1%.img".encode()))
    assert ":1: expected [rnbd], in UTF-8" in str(check(FILE.encode("utf-16")))
    assert ":1: the [rnbd] section is missing" in str(check(b""))


def test_command_line():
    """Usage errors are JSON too, and the manual page has every command and option."""
    result = rnbdctl("--json", "map", "data", "server.example")
    assert result.returncode == 2 and "as a number" in str(json.loads(result.stdout)["errors"])
    page = (TOP / "Documentation/man/rnbdctl.8").read_text().replace("\\-", "-")
    completion = (TOP / "scripts/system/rnbdctl.bash").read_text()
    commands = re.findall(r"^    (\w+)", rnbdctl("--help").stdout, re.M)
    assert " ".join(commands) in completion and "discover" in commands
    for command in commands:
        for word in {command, *re.findall("--[a-z-]+", rnbdctl(command, "--help").stdout)}:
            assert word in page, word
