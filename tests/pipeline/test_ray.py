"""The Ray engine, on a cluster of two nodes on loopback."""

import socket
import subprocess
import sys

import numpy as np
import pytest

import mrtool
from mrtool.errors import MissingExtraError
from tests.support.files import snapshot, write_idx
from tests.support.judge import mindspore_rows
from tests.support.ray_cluster import NODES, ray_cluster
from tests.support.sources import Numbers


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster() as address:
        yield address


def test_two_nodes_and_a_killed_worker_give_the_local_engines_bytes(cluster, tmp_path, cli):
    (tmp_path / "log").mkdir()
    options = {"shards": 4, "shuffle": True, "verify": True}
    source = Numbers(200, row_bytes=100_000, trouble=((105, "die-once"),), log=tmp_path / "log")
    mrtool.convert(source, tmp_path / "ray" / "a.mr", engine="ray", ray_address=cluster, **options)
    mrtool.convert(Numbers(200, row_bytes=100_000), tmp_path / "local" / "a.mr", **options)
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "local")
    assert len(mindspore_rows(tmp_path / "ray" / "a.mr0")) == 200
    assert {path.name.rpartition("-")[2] for path in (tmp_path / "log").iterdir()} == set(NODES)
    assert len(list((tmp_path / "log").glob("100-*"))) == 2

    write_idx(tmp_path / "train-images-idx3-ubyte", np.ones((3, 2, 2), np.uint8))
    write_idx(tmp_path / "train-labels-idx1-ubyte", np.ones(3, np.uint8))
    cli("convert", "mnist", ".", "-o", "m.mr")
    result = cli(
        "convert", "mindrecord", "m.mr", "-o", "n.mr", "--engine", "ray", "--ray-address", cluster, "--json"
    )
    assert result.json["rows"] == 3


def test_a_split_of_documents_gives_the_local_engines_bytes(cluster, tmp_path):
    for half in "ab":
        (tmp_path / f"{half}.txt").write_text("".join(f"{n % 700} {'x' * 300}\n" for n in range(2000)))
    source = mrtool.Text([tmp_path / "a.txt", tmp_path / "b.txt"], "bytes", seq_len=64)
    choices = {"schema": "mcore-pretrain", "split": "train=0.8,val=0.2", "drop_duplicates": True}
    for folder, options in {"ray": {"engine": "ray", "ray_address": cluster}, "local": {}}.items():
        mrtool.convert(source, tmp_path / folder / "a.mr", **choices, **options)
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "local")


def test_an_append_gives_the_local_engines_bytes(cluster, tmp_path):
    for folder, options in {"ray": {"engine": "ray", "ray_address": cluster}, "local": {}}.items():
        path = tmp_path / folder / "a.mr"
        mrtool.convert(Numbers(20, row_bytes=99_000), path, shards=2)
        # The second append is a rerun, and adds nothing.
        for _ in range(2):
            mrtool.convert(Numbers(180, row_bytes=100_000), path, append=True, verify=True, **options)
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "local")
    found = mindspore_rows(tmp_path / "ray" / "a.mr0")
    assert [row["n"] for row in found] == [*range(20), *range(180)]


@pytest.mark.parametrize("split_by", [None, "patient"])
def test_a_split_that_keeps_samples_together_gives_the_local_engines_bytes(cluster, tmp_path, split_by):
    for name, count in (("old", 60), ("new", 90)):
        lines = (f"{n % 70},{n % 70 // 3},{n % 2}\n" for n in range(count))
        (tmp_path / f"{name}.csv").write_text("x,patient,label\n" + "".join(lines))
    for folder, options in {"ray": {"engine": "ray", "ray_address": cluster}, "local": {}}.items():
        options |= {
            "split": "train=0.8,val=0.2",
            "split_by": split_by,
            "append": True,
            "drop_duplicates": True,
        }
        for name in ("old", "new"):
            result = mrtool.convert(mrtool.Table(f"{name}.csv"), tmp_path / folder / "a.mr", **options)
        assert result.rows == 70
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "local")


def test_a_closure_gives_the_local_engines_bytes_and_its_own_traceback(cluster, tmp_path):
    def convert(folder, top, **options):
        rows = mrtool.Rows(lambda n: {"n": top // (top - n)}, range(6))
        mrtool.convert(rows, tmp_path / folder / "a.mr", schema={"n": {"type": "int32"}}, **options)

    convert("ray", 6, engine="ray", ray_address=cluster)
    convert("local", 6, workers=1)
    assert snapshot(tmp_path / "ray") == snapshot(tmp_path / "local")
    with pytest.raises(mrtool.DataError, match=r"(?s)item 4 .*top // \(top - n\).*ZeroDivisionError"):
        convert("failed", 4, engine="ray", ray_address=cluster)


def test_a_cluster_that_does_not_answer_is_a_quick_error(cluster, tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(mrtool.WorkerError, match="No Ray cluster answers"):
            mrtool.convert(Numbers(5), tmp_path / "a.mr", engine="ray", ray_address=address)


@pytest.mark.parametrize("wrong", [0, 1])
def test_a_version_mismatch_names_both_sides(cluster, tmp_path, monkeypatch, wrong):
    import ray

    theirs = ray._private.utils.compute_version_info()
    ours = list(theirs)
    ours[wrong] = ("2.1.0", "3.6.1")[wrong]
    monkeypatch.setattr(ray._private.utils, "compute_version_info", lambda: tuple(ours))
    with pytest.raises(mrtool.WorkerError) as caught:
        mrtool.convert(Numbers(5), tmp_path / "a.mr", engine="ray", ray_address=cluster)
    assert "runs Ray {} on Python {}, but this is Ray {} on Python {}.".format(*theirs, *ours) in str(
        caught.value
    )
    assert not ray.is_initialized()


def test_a_ray_address_without_the_client_says_what_to_install(cluster, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(MissingExtraError, match=r'pip install "ray\[client\]==\d'):
        mrtool.convert(Numbers(5), tmp_path / "a.mr", engine="ray", ray_address=f"ray://{cluster}")


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (
            RuntimeError("Version mismatch:\n Ray: 1\n Python: 2\nThis:\n Ray: 3\n Python: 4"),
            "Ray 1 on Python 2, but",
        ),
        (ConnectionError("Could not find any running Ray instance."), "No Ray cluster was found"),
        (RuntimeError("The token\nis wrong."), "cannot be joined: The token is wrong. Check"),
    ],
)
def test_a_cause_that_ray_wraps_is_shown(cluster, tmp_path, monkeypatch, cause, words):
    def fail(**_options):
        raise ConnectionError from cause

    monkeypatch.setattr("ray.init", fail)
    with pytest.raises(mrtool.WorkerError, match=words):
        mrtool.convert(Numbers(5), tmp_path / "a.mr", engine="ray", ray_address=cluster)


def test_the_host_process_is_left_as_it_was(cluster, tmp_path):
    script = f"""
import faulthandler, logging, os, resource, signal, sys
import mrtool
from tests.support.sources import Numbers

def state():
    files = resource.getrlimit(resource.RLIMIT_NOFILE)
    hooks = signal.getsignal(signal.SIGTERM), sys.excepthook, faulthandler.is_enabled()
    return dict(os.environ, files=files, hooks=hooks, level=logging.getLogger("ray").level)

del os.environ["RAY_USAGE_STATS_ENABLED"]
resource.setrlimit(resource.RLIMIT_NOFILE, (1000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
before = state()
mrtool.convert(Numbers(5), "a.mr", engine="ray", ray_address={cluster!r})
assert state() == before, state().items() ^ before.items()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
