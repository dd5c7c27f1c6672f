"""The Ray engine, on a cluster of two nodes on loopback."""

import socket

import numpy as np
import pytest

import mrtool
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


def test_a_cluster_that_does_not_answer_is_a_quick_error(cluster, tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(mrtool.WorkerError, match="No Ray cluster answers"):
            mrtool.convert(Numbers(5), tmp_path / "a.mr", engine="ray", ray_address=address)
