"""A Ray cluster of two nodes on loopback, with usage reports and the dashboard off."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from mrtool._util.processes import private_stdout, python_command
from tests.support.needs import PROJECT, need_module

NODES = ("head", "second")


@contextmanager
def ray_cluster():
    """Yield the address. Each node's workers have its name in `TEST_NODE`."""
    # Ray's socket names must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # Without this file Ray asks clouds' metadata services where it runs, even with usage reports off.
        (Path(folder) / "ray_bootstrap_config.yaml").write_text("{}")
        for name, value in {
            "HOME": folder,
            "PYTHONPATH": str(PROJECT),
            "RAY_TMPDIR": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            # Otherwise Ray replaces 127.0.0.1 with this machine's outward address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }.items():
            patch.setenv(name, value)
        need_module("ray")
        pipe = subprocess.PIPE
        with subprocess.Popen(
            python_command(__name__, "_serve"), stdin=pipe, stdout=pipe, start_new_session=True
        ) as owner:
            try:
                address = owner.stdout.readline().decode().strip()
                assert address.startswith("127.0.0.1:")
                yield address
            finally:
                os.killpg(owner.pid, signal.SIGKILL)


def _serve():
    from ray.cluster_utils import Cluster

    channel, cluster = private_stdout(), Cluster()
    for name in NODES:
        os.environ["TEST_NODE"] = name
        cluster.add_node(node_ip_address="127.0.0.1", num_cpus=1, include_dashboard=False)
    channel.write(f"{cluster.address}\n".encode())
    channel.flush()
    sys.stdin.read()
    cluster.shutdown()
