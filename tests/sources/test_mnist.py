import gzip
import io
import os

import numpy as np
import pytest
from PIL import Image

import mrtool
from tests.support.files import write_idx
from tests.support.judge import mind_dataset, mindspore_rows
from tests.support.needs import fashion_mnist, upstream

PIXELS = np.random.default_rng(0).integers(0, 256, (7, 5, 3), np.uint8)
LABELS = np.arange(7, dtype=np.uint8)


def write_pair(folder, prefix="train", separator="-", pixels=PIXELS, labels=LABELS):
    write_idx(folder / f"{prefix}-labels{separator}idx1-ubyte", labels)
    return write_idx(folder / f"{prefix}-images{separator}idx3-ubyte", pixels)


def assert_holds_pixels(path):
    rows = mindspore_rows(path)
    assert [row["image"].dtype for row in rows] == [np.int32] * 7
    assert np.array_equal([row["image"] for row in rows], PIXELS[..., None])
    assert [row["label"] for row in rows] == LABELS.tolist()


def test_all_of_fashion_mnist_comes_back_exactly(cli):
    folder = fashion_mnist()
    assert cli("convert", "mnist", folder, "-o", "f.mr", "--json").json["rows"] == 70_000
    for prefix, name in [("train", "f_train.mr"), ("t10k", "f_test.mr")]:
        images = gzip.decompress((folder / f"{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
        labels = gzip.decompress((folder / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
        batches = mind_dataset(name).batch(len(labels))
        (whole,) = batches.create_dict_iterator(num_epochs=1, output_numpy=True)
        assert np.array_equal(whole["image"], np.frombuffer(images, np.uint8).reshape(-1, 28, 28, 1))
        assert whole["label"].tolist() == list(labels)


@pytest.mark.parametrize("separator", "-.")
def test_labels_are_found_beside_the_images(cli, tmp_path, separator):
    result = cli("convert", "mnist", write_pair(tmp_path, separator=separator), "-o", "a.mr", "--verify")
    assert 'MindDataset("a.mr")' in result.out
    assert_holds_pixels("a.mr")


def test_gzip_is_told_by_content(cli, tmp_path):
    images = write_pair(tmp_path)
    images.write_bytes(gzip.compress(images.read_bytes()))
    (tmp_path / "train-labels-idx1-ubyte").rename(tmp_path / "train-labels-idx1-ubyte.gz")
    cli("convert", "mnist", images, "-o", "a.mr")
    assert_holds_pixels("a.mr")


@pytest.mark.parametrize("folders", [("", ""), ("train", "test"), ("MNIST/raw", "MNIST/raw")])
def test_a_folder_gives_train_and_test(cli, tmp_path, folders):
    images = write_pair(tmp_path / "in" / folders[0])
    images.with_name(images.name + ".gz").write_bytes(gzip.compress(images.read_bytes()))
    images.with_name("._" + images.name).write_bytes(b"litter")
    write_pair(tmp_path / "in" / folders[1], "t10k", pixels=PIXELS[:2], labels=LABELS[:2])
    sets = cli("convert", "mnist", "in", "-o", "out/{split}/a.mr", "--json").json["sets"]
    assert [(s["split"], s["rows"]) for s in sets] == [("train", 7), ("test", 2)]
    assert len(mindspore_rows(["out/train/a.mr", "out/test/a.mr"])) == 9


def test_two_candidates_for_one_part_are_refused(cli, tmp_path):
    write_pair(tmp_path / "digits")
    write_pair(tmp_path / "fashion")
    assert "could be the same part" in cli("convert", "mnist", ".", "-o", "a.mr", code=1).err


def test_png_is_lossless(cli, tmp_path):
    cli("convert", "mnist", write_pair(tmp_path), "-o", "a.mr", "--schema", "mnist-png")
    images = [np.array(Image.open(io.BytesIO(row["image"]))) for row in mindspore_rows("a.mr")]
    assert np.array_equal(images, PIXELS)


def test_a_schema_of_ones_own_may_rename_and_flatten(tmp_path):
    schema = {"x": {"type": "float32", "shape": [15]}, "label": {"type": "int64"}}
    mrtool.convert(
        mrtool.Mnist(write_pair(tmp_path)), tmp_path / "a.mr", schema=schema, columns={"x": "image"}
    )
    assert np.array_equal([row["x"] for row in mindspore_rows(tmp_path / "a.mr")], PIXELS.reshape(7, 15))


def test_wide_idx_types_keep_their_values(tmp_path):
    pixels = PIXELS.astype(np.int16) * -100
    mrtool.convert(mrtool.Mnist(write_pair(tmp_path, pixels=pixels)), tmp_path / "a.mr")
    assert np.array_equal([row["image"][..., 0] for row in mindspore_rows(tmp_path / "a.mr")], pixels)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("images-idx3", lambda data: data[:-1], "promises 7 items but holds 6"),
        ("labels-idx1", lambda data: data[:-2], "promises 7 items but holds 5"),
        ("images-idx3", lambda data: data + b"\0", "holds more than the 7 items"),
        ("labels-idx1", lambda data: data + b"\0", "holds more than the 7 items"),
        ("labels-idx1", lambda data: data[:7] + b"\6" + data[8:-1], "do not belong together"),
        ("images-idx3", lambda data: b"<html>", "not an idx file"),
        ("images-idx3", lambda data: data[:8] + b"\xff" * 8, "no row can hold"),
        ("images-idx3", lambda data: gzip.compress(data)[:-20], "damaged gzip"),
    ],
)
def test_a_damaged_file_is_an_error_that_names_it(cli, tmp_path, name, change, message):
    write_pair(tmp_path)
    path = tmp_path / f"train-{name}-ubyte"
    path.write_bytes(change(path.read_bytes()))
    error = cli("convert", "mnist", ".", "-o", "out/a.mr", "--on-error", "skip", code=1).err
    assert message in error
    assert path.name in error
    assert not (tmp_path / "out").exists()


def test_mindspores_miscounted_test_files_are_refused(cli):
    assert "promises" in cli("convert", "mnist", upstream("testMnistData"), "-o", "a.mr", code=1).err


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_instead_of_being_opened_twice(cli, tmp_path):
    write_pair(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    result = cli("convert", "mnist", "pipe", "--labels", "train-labels-idx1-ubyte", "-o", "a.mr", code=1)
    assert "pipe. Give an idx file" in result.err


@pytest.mark.parametrize(
    ("table", "note"),
    [
        (np.column_stack([LABELS, *[LABELS[::-1]] * 7]), "The label is the first, as in QMNIST"),
        (np.eye(10)[LABELS], "The label is the place of the 1"),
        (LABELS[:, None], ""),
    ],
)
def test_labels_with_several_columns(cli, tmp_path, table, note):
    write_idx(tmp_path / "qmnist-train-images-idx3-ubyte", PIXELS)
    write_idx(tmp_path / "qmnist-train-labels-idx2-int", table.astype(np.int32))
    assert note in cli("convert", "mnist", ".", "-o", "a.mr").err
    with mrtool.open("a.mr") as data:
        assert [row["label"] for row in data] == LABELS.tolist()


def test_several_classes_an_image_are_refused(cli, tmp_path):
    images = write_pair(tmp_path, labels=np.ones((7, 3), np.uint8))
    assert "not every image has exactly one 1" in cli("convert", "mnist", images, "-o", "a.mr", code=1).err
