"""Starting Ray so that it listens on loopback only and contacts nothing outside.

A plain `ray.init()` binds the machine's routable address, probes a public DNS server and queries
cloud metadata services. Every cluster that this project starts, in tests too, goes through here.
"""

import os
import secrets
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

NODE_SETTINGS: dict[str, Any] = {
    "include_dashboard": False,
    # Stating the accelerators stops Ray from asking a metadata service for them.
    "num_gpus": 0,
    "resources": {"TPU": 0},
}
_LONGEST_PARENT = 20
"""Ray's sockets need a path of ASCII and at most 103 bytes, most of which it fills itself."""


@contextmanager
def scratch_home() -> Iterator[Path]:
    """A home folder for one cluster's processes. It holds their token, sockets and logs."""
    parent = tempfile.gettempdir()
    if os.name == "posix" and not (parent.isascii() and len(parent) <= _LONGEST_PARENT):
        parent = "/tmp"
    home = tempfile.mkdtemp(prefix="spmn-ray-", dir=parent)
    reaper = subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("reaper.py"), home],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        # With this file present, Ray does not ask metadata services which cloud it is in.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        token = Path(home, ".ray", "auth_token")
        token.parent.mkdir(0o700)
        token.touch(0o600)
        token.write_text(secrets.token_hex(32))
        yield Path(home)
    finally:
        reaper.communicate(b"\n")


@contextmanager
def loopback_only(home: Path) -> Iterator[None]:
    """The settings under which to start Ray's processes, which inherit them.

    They are undone afterwards, so that they never apply to a cluster that the user names.
    """
    from ray._private import ray_constants

    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "HOME": str(home),
        # The reaper knows Ray's processes by their HOME, which their titles would overwrite.
        "SPT_NOENV": "1",
        # Workers must still find the user's packages and compiled kernels.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
    }
    # Ray reads two of these variables on import, which may be long past.
    constants: dict[str, Any] = {
        "ENABLE_RAY_CLUSTER": False,
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,
    }
    with mock.patch.dict(os.environ, environment), mock.patch.multiple(ray_constants, **constants):
        forget_token()
        yield


def forget_token() -> None:
    """Make Ray read its token again, and not use that of a cluster that we started earlier."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()
