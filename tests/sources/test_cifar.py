import os
import pickle
import struct

import numpy as np
import pytest

import mrtool
from tests.support.images import metadata_of, pack, pixels_of, rows_in, write_cifar, write_files
from tests.support.judge import mind_dataset, mindspore_rows, rows_of
from tests.support.needs import need_module, upstream


def as_images(planes):
    return planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)


@pytest.mark.parametrize("loader", ["Cifar10Dataset", "Cifar100Dataset"])
def test_rows_equal_those_of_mindspores_loader(cli, tmp_path, loader):
    # The loaders insist on the 10,000 images of a real batch.
    name, label_counts = ("test.bin", [20, 100]) if "100" in loader else ("test_batch.bin", [10])
    records = np.random.default_rng(0).integers(0, 256, (10_000, len(label_counts) + 3072), np.uint8)
    records[:, : len(label_counts)] %= np.array(label_counts, np.uint8)
    cli("convert", "cifar", write_files(tmp_path / "in", {name: records.tobytes()}), "-o", "a.mr")
    theirs = getattr(need_module("mindspore.dataset"), loader)("in", usage="test", shuffle=False)
    found, expected = (rows_of(dataset.batch(2500)) for dataset in (mind_dataset("a.mr"), theirs))
    assert len(found) == len(expected) == 4
    for ours, batch in zip(found, expected):
        assert set(ours) == set(batch)
        assert all(np.array_equal(ours[column], batch[column]) for column in batch)


@pytest.mark.parametrize("hundred", [False, True])
@pytest.mark.parametrize(
    ("edition", "protocol", "archive"),
    [("binary", 0, "a.tar.gz"), ("python", 2, "a.tar.gz"), ("python", 4, "a.zip"), ("python", 5, None)],
)
def test_every_edition_gives_the_same_rows(cli, tmp_path, hundred, edition, protocol, archive):
    planes, labels = write_cifar(tmp_path / "in" / "cifar", edition, hundred, protocol)
    cli("convert", "cifar", pack(tmp_path / "in", tmp_path / archive) if archive else "in", "-o", "a.mr")
    rows = rows_in("a_train.mr") + rows_in("a_test.mr")
    assert np.array_equal([row["image"] for row in rows], as_images(planes))
    assert [row["fine_label" if hundred else "label"] for row in rows] == labels[:, 1].tolist()
    assert metadata_of("a_test.mr")["classes"][9] == "class9"


@pytest.mark.parametrize(
    ("name", "file", "column", "key"),
    [
        ("testCifar10Data", "data_batch_0", "label", b"labels"),
        ("testCifar100Data", "train", "fine_label", b"fine_labels"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_mindspores_own_pickled_samples(cli, name, file, column, key):
    batch = pickle.loads((upstream(name) / file).read_bytes())
    cli("convert", "cifar", upstream(name), "-o", "{split}.mr")
    rows = mindspore_rows("train.mr")
    assert np.array_equal([row["image"] for row in rows], as_images(batch[b"data"]))
    assert [row[column] for row in rows] == list(batch[key])


class Python2Pickler(pickle._Pickler):
    """Writes bytes as the published batches have them."""

    def save(self, value, save_persistent_id=True):
        if isinstance(value, bytes):
            self.write(pickle.BINSTRING + struct.pack("<i", len(value)) + value)
        else:
            super().save(value, save_persistent_id)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("pickler", "protocol", "archive"),
    [
        (Python2Pickler, 2, "a.tar.gz"),
        (pickle.Pickler, 0, None),
        (pickle.Pickler, 2, "a.zip"),
        (pickle.Pickler, 3, "a.tar"),
        (pickle.Pickler, 4, None),
        (pickle.Pickler, 5, None),
    ],
)
def test_pixels_that_stay_in_the_file(cli, tmp_path, order, pickler, protocol, archive):
    # More than one task, and more than one piece of the file.
    planes = np.random.default_rng(0).integers(0, 256, (1100, 3072), np.uint8)
    labels = [number % 10 for number in range(len(planes))]
    (tmp_path / "in").mkdir()
    with (tmp_path / "in" / "test_batch").open("wb") as file:
        pickler(file, protocol).dump({b"data": np.asarray(planes, order=order), b"labels": labels})
    cli("convert", "cifar", pack(tmp_path / "in", tmp_path / archive) if archive else "in", "-o", "a.mr")
    with mrtool.open("a.mr") as data:
        assert np.array_equal([row["image"] for row in data], as_images(planes))
        assert [row["label"] for row in data] == labels


def test_a_batch_that_is_damaged_inside_a_zip_is_named(cli, tmp_path):
    write_cifar(tmp_path / "in")
    data = pack(tmp_path / "in", tmp_path / "a.zip").read_bytes()
    write_files(tmp_path, {"a.zip": data[:900] + b"damage" + data[906:]})
    error = cli("convert", "cifar", "a.zip", "-o", "a.mr", code=1).err
    assert f"a.zip{os.sep}test_batch.bin: it is damaged inside the archive" in error


def test_one_batch_as_png(cli, tmp_path):
    planes, _ = write_cifar(tmp_path)
    cli("convert", "cifar", "test_batch.bin", "-o", "a.mr", "--schema", "cifar10-png")
    assert np.array_equal([pixels_of(row["image"]) for row in mindspore_rows("a.mr")], as_images(planes[4:]))


def test_a_pickle_runs_no_code(cli, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_files(tmp_path, {"test_batch": pickle.dumps({b"data": MakesAFolder()})})
    assert "it asks to run" in cli("convert", "cifar", "test_batch", "-o", "a.mr", code=1).err
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("test_batch.bin", bytes(3000), "cut short"),
        ("test_batch.bin", bytes(3073) + b"\x0a" * 3073, "image 1, field label: 10 is not from 0 to 9"),
        ("test_batch", pickle.dumps({"data": np.zeros((1, 3072), np.uint8)})[:-9], "cut short"),
        (
            "test_batch",
            pickle.dumps({"data": np.full((1, 3072), "a"), "labels": [1]}),
            "data: it has the dtype '<U1'",
        ),
        ("test_batch", pickle.dumps({"data": np.full((1, 3072), 256), "labels": [1]}), "from 0 to 255"),
        ("test_batch", pickle.dumps({"data": [], "labels": ["cat"]}), "labels: it holds 'cat' where"),
        ("test_batch", pickle.dumps({"data": [], "y": [1]}), "it has no labels, but 'data', 'y'"),
        ("test_batch", pickle.dumps({"data": np.zeros((1, 3072)), "labels": [1]}), "not CIFAR's uint8"),
        ("test_batch", pickle.dumps({"data": np.zeros((2, 3072), np.uint8), "labels": [1]}), "label of each"),
        ("test_batch", pickle.dumps({"data": np.zeros((50, 3072), np.uint8)})[:99_000], "cut short"),
        ("test_batch", b"", "cut short"),
        ("test_batch.bin", b"", "has 0 bytes"),
        ("readme.html", b"", "has no CIFAR batch"),
    ],
    ids=range(13),
)
def test_a_damaged_batch_is_an_error(cli, tmp_path, name, content, message):
    assert (
        message
        in cli("convert", "cifar", write_files(tmp_path / "in", {name: content}), "-o", "a.mr", code=1).err
    )


def test_missing_batches_and_two_sets_are_pointed_out(cli, tmp_path):
    write_cifar(tmp_path / "in" / "ten")
    assert "lacks the training batch 3, 4, 5" in cli("convert", "cifar", "in", "-o", "a.mr").err
    write_cifar(tmp_path / "in" / "hundred", hundred=True)
    assert "more than one CIFAR set" in cli("convert", "cifar", "in", "-o", "b.mr", code=1).err


@pytest.mark.parametrize(("dtype", "order"), [(object, "C"), (object, "F"), (np.int64, "C")])
def test_pixels_of_any_dtype_that_holds_them_exactly(cli, tmp_path, dtype, order):
    planes = np.random.default_rng(0).integers(0, 256, (2, 3072))
    batch = {"data": planes.astype(dtype, order), "labels": np.array([np.int64(4), 7], object)}
    cli("convert", "cifar", write_files(tmp_path / "in", {"test_batch": pickle.dumps(batch)}), "-o", "a.mr")
    assert [(row["image"], row["label"]) for row in rows_in("a.mr")] == list(
        zip(as_images(planes).tolist(), [4, 7])
    )
