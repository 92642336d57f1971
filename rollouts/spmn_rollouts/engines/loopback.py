"""Starting Ray so that it listens on loopback only and contacts nothing outside.

A plain `ray.init()` binds the machine's routable address, probes a public DNS server and queries
cloud metadata services. Every cluster that this project starts, in tests too, is started with
`NODE_SETTINGS`, by a new process that is given `loopback_environment`.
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

NODE_SETTINGS: dict[str, Any] = {
    "include_dashboard": False,
    # Stating the accelerators stops Ray from asking a metadata service for them.
    "num_gpus": 0,
    "resources": {"TPU": 0},
}
_LONGEST_PARENT = 20
"""Ray's sockets need a path of ASCII and at most 103 bytes, most of which it fills itself."""
_FOR_OTHER_CLUSTERS = ("RAY_ADDRESS", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")


@contextmanager
def loopback_environment() -> Iterator[dict[str, str]]:
    """The environment for one private cluster's processes. They all end with the block.

    Its `HOME` is a scratch folder, which holds their token, sockets and logs.
    """
    inherited = {name: os.environ[name] for name in os.environ if name not in _FOR_OTHER_CLUSTERS}
    with _scratch_home() as home:
        yield inherited | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_AUTH_MODE": "token",
            "HOME": home,
            # The reaper knows Ray's processes by their HOME, which their titles would overwrite.
            "SPT_NOENV": "1",
            # Workers must still find the user's packages and compiled kernels.
            "PYTHONUSERBASE": site.getuserbase(),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        }


@contextmanager
def _scratch_home() -> Iterator[str]:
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
        yield home
    finally:
        reaper.communicate(b"\n")
