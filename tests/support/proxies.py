"""Real proxies on loopback, with the settings that docs/deployment.md gives."""

import contextlib
import os
import re
import socket
import tempfile
from pathlib import Path

from tests.support.external_tools import tool
from tests.support.processes import ROOT, Program, free_ports

KINDS = ("nginx", "haproxy", "haproxy-tcp")
"""The last stands for a ClusterIP."""

_NOBODY = 65534
_TEMPORARY = " ".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
_NGINX = "daemon off; master_process off; pid pid; error_log stderr; events {} http { access_log off; %s\n%s }"
_BALANCING = {
    "nginx": {"random": {"upstream stepwire {": "upstream stepwire { random;"}},
    # With two draws, the default, it would take the replica that has fewer connections.
    "haproxy": {"random": {"roundrobin": "random(1)"}},
}


@contextlib.contextmanager
def proxy(kind, servers, *, balance=None, changes=None):
    """Gives its address. `changes` maps pieces of the manual's settings to what replaces them."""
    name, (port,) = kind.removesuffix("-tcp"), free_ports(1)
    changes = (_BALANCING[name][balance] if balance else {}) | (changes or {})
    if kind == "haproxy-tcp":
        changes |= {"mode http": "mode tcp", " proto h2": ""}
    settings = _settings(name, servers, f"127.0.0.1:{port}", changes)
    with tempfile.TemporaryDirectory() as path:
        folder, config, user = Path(path), Path(path, "config"), {}
        if os.geteuid() == 0:
            os.chown(folder, _NOBODY, _NOBODY)
            user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
        if name == "nginx":
            config.write_text(_NGINX % (_TEMPORARY, settings))
            arguments = ["-e", "stderr", "-p", folder, "-c", config]
        else:
            config.write_text(f"global\n    maxconn 256\n    nbthread 1\n{settings}")
            arguments = ["-db", "-f", config]
        config.chmod(0o644)
        with Program(folder / f"{name}.log", tool(name, "install Debian's package"), *arguments, **user) as running:
            running.eventually(lambda: socket.create_connection(("127.0.0.1", port), timeout=1).close(), 20)
            yield f"127.0.0.1:{port}"


def _settings(name, servers, address, changes):
    text = re.search(f"```{name}\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)[1]
    text = re.sub("(listen|bind) :?50051", rf"\1 {address}", text)
    for number, server in enumerate(servers, 1):
        text = text.replace(f"server-{number}:50051", getattr(server, "address", server))
    text = re.sub(".*server-2:50051.*\n", "", text)
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text
