"""The Ray engine, on a cluster of two nodes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

import mrtool
from tests.support.files import snapshot, write_idx
from tests.support.judge import mindspore_rows
from tests.support.needs import PROJECT, need_module
from tests.support.sources import Numbers


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start_node(stack, name, folder, *options):
    log = Path(folder) / f"{name}.log"
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--node-ip-address=127.0.0.1"]
    command += ["--num-cpus=1", "--object-store-memory=100000000", "--disable-usage-stats", *options]
    command += ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
    environment = {
        "TEST_NODE": name,
        "PYTHONPATH": str(PROJECT),
        "PYTHONUNBUFFERED": "1",
        "RAY_TMPDIR": folder,
    }
    with log.open("wb") as file:
        node = subprocess.Popen(
            command, env={**os.environ, **environment}, stdout=file, stderr=file, start_new_session=True
        )
    stack.callback(stop_node, node)
    while "Ray runtime started" not in log.read_text():
        assert node.poll() is None, log.read_text()
        time.sleep(0.2)


def stop_node(node):
    with suppress(ProcessLookupError):
        os.killpg(node.pid, signal.SIGKILL)
    node.wait()


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        # This keeps Ray on loopback, and from looking for this machine's outward address.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        need_module("ray")
        # Ray's socket names must be short, which pytest's folders are not.
        folder, port = stack.enter_context(tempfile.TemporaryDirectory()), free_port()
        patch.setenv("RAY_TMPDIR", folder)
        start_node(stack, "head", folder, "--head", f"--port={port}", "--include-dashboard=false")
        start_node(stack, "second", folder, f"--address=127.0.0.1:{port}")
        yield f"127.0.0.1:{port}"


def test_two_nodes_and_a_killed_worker_give_the_local_engines_bytes(cluster, tmp_path, cli):
    (tmp_path / "log").mkdir()
    options = {"shards": 4, "shuffle": True, "verify": True}
    source = Numbers(200, row_bytes=100_000, trouble=((105, "die-once"),), log=tmp_path / "log")
    mrtool.convert(source, tmp_path / "ray" / "a.mr", engine="ray", ray_address=cluster, **options)
    mrtool.convert(Numbers(200, row_bytes=100_000), tmp_path / "local" / "a.mr", **options)
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "local")
    assert len(mindspore_rows(tmp_path / "ray" / "a.mr0")) == 200
    assert {path.name.rpartition("-")[2] for path in (tmp_path / "log").iterdir()} == {"head", "second"}
    assert len(list((tmp_path / "log").glob("100-*"))) == 2

    write_idx(tmp_path / "train-images-idx3-ubyte", np.ones((3, 2, 2), np.uint8))
    write_idx(tmp_path / "train-labels-idx1-ubyte", np.ones(3, np.uint8))
    cli("convert", "mnist", ".", "-o", "m.mr")
    result = cli(
        "convert", "mindrecord", "m.mr", "-o", "n.mr", "--engine", "ray", "--ray-address", cluster, "--json"
    )
    assert result.json["rows"] == 3


def test_a_cluster_that_does_not_answer_is_a_quick_error(tmp_path):
    need_module("ray")
    with socket.socket() as unanswered, pytest.raises(mrtool.WorkerError, match="No Ray cluster answers"):  # noqa: PT012
        unanswered.bind(("127.0.0.1", 0))
        mrtool.convert(
            Numbers(5),
            tmp_path / "a.mr",
            engine="ray",
            ray_address=f"127.0.0.1:{unanswered.getsockname()[1]}",
        )
