"""The library leaves the process around it as it found it, and does not depend on its settings."""

import csv
import gc
import logging
import os
import random
import signal
import socket
import sys
import tempfile
import threading
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFile

import mrtool
from mrtool.media.image_check import decode_problem
from mrtool.tokens.files import from_hub
from tests.support.boxes import write_boxes
from tests.support.browser import ask
from tests.support.files import write_idx
from tests.support.images import (
    jpeg,
    picture,
    saved,
    write_cifar,
    write_coco,
    write_images,
    write_masks,
    write_voc,
)
from tests.support.needs import need_module
from tests.support.tables import column_in, save, tfrecord

SCHEMA = {"image": {"type": "bytes"}, "label": {"type": "int32"}}


def cheap_state():
    return {
        "Pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
        "csv": csv.field_size_limit(),
        "warnings": tuple(warnings.filters),
    }


def state():
    loggers = (logging.getLogger(), logging.getLogger("mrtool"))
    umask = os.umask(0o022)
    os.umask(umask)
    return {
        **cheap_state(),
        "environment": dict(os.environ),
        "folder": (Path.cwd(), umask, tempfile.gettempdir()),
        "logging": [(log.level, log.propagate, log.disabled, list(log.handlers)) for log in loggers],
        "signals": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "interpreter": (sys.getrecursionlimit(), sys.excepthook, gc.isenabled(), gc.get_threshold()),
        "streams": (sys.stdin, sys.stdout, sys.stderr, socket.getdefaulttimeout()),
        "path": list(sys.path),
        "numpy": (np.geterr(), np.get_printoptions()),
        "chance": (random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]),
    }


@contextmanager
def watched(read):
    """Yields the states that differ from the first, whenever a function returns in any thread."""
    first, others = read(), []

    def look(_frame, event, _argument):
        if event == "return" and not others and (now := read()) != first:
            others.append(now)

    threading.setprofile(look)
    sys.setprofile(look)
    try:
        yield others
    finally:
        sys.setprofile(None)
        threading.setprofile(None)


@pytest.fixture(autouse=True)
def _odd_host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    limit = csv.field_size_limit(5)
    yield
    csv.field_size_limit(limit)


def write(path="a.mr", images=None):
    with mrtool.Writer(path, SCHEMA, overwrite=True) as writer:
        for label, image in enumerate(images or [jpeg(0), saved(picture(), "TIFF")]):
            writer.write({"image": image, "label": label})


def convert(source, **options):
    mrtool.convert(source, "b.mr", workers=1, verify=True, **options)


def made(path, make, *arguments):
    make(Path(path), *arguments)
    return path


def mnist():
    write_idx(Path("train-labels-idx1-ubyte"), np.zeros(2, np.uint8))
    return mrtool.Mnist(made("train-images-idx3-ubyte", write_idx, np.zeros((2, 28, 28), np.uint8)))


def examples():
    need_module("google.protobuf")
    return mrtool.TFRecord(save("a.tfrecord", tfrecord({"x": [1]})))


def boxes(source):
    return getattr(mrtool, source)(write_boxes(Path("in"), source, [[(0, 1, 2, 9, 8), (1, 2, 3, 7, 9)]]))


def first_page():
    with mrtool.view("a.mr", browser=False) as viewer:
        assert "<img" in ask(viewer.url)[1]


CALLS = {
    **{name: lambda name=name: convert(boxes(name)) for name in ("Boxes", "Labelme", "Manifest", "Yolo")},
    "Cifar": lambda: convert(mrtool.Cifar(made("in", write_cifar))),
    "Coco": lambda: convert(mrtool.Coco(made("in", write_coco))),
    "Images": lambda: convert(mrtool.Images(made("in", write_images, "a/1.jpg"), resize=32, crop=16)),
    "Masks": lambda: convert(mrtool.Masks(made("in", write_masks))),
    "MindRecord": lambda: convert(mrtool.MindRecord("a.mr")),
    "Mnist": lambda: convert(mnist()),
    "Rows": lambda: convert(mrtool.Rows(lambda n: {"image": b"x", "label": n}, range(2)), schema=SCHEMA),
    "TFRecord": lambda: convert(examples()),
    "Table": lambda: convert(mrtool.Table(save("a.csv", 'a,b\n1,"some, text"\n'))),
    "Text": lambda: convert(mrtool.Text(save("a.csv", 'text,b\n"some, text",1\n'), tokenizer="bytes")),
    "Voc": lambda: convert(mrtool.Voc(made("in", write_voc))),
    "Writer": lambda: write("b.mr"),
    "convert": lambda: convert(mrtool.MindRecord("a.mr"), shuffle=True),
    "diff": lambda: mrtool.diff("a.mr", "a.mr", any_order=True),
    "export": lambda: mrtool.export("a.mr", "a.jsonl"),
    "fetch": lambda: mrtool.relocate("a.mr", "a.zip") and mrtool.fetch("a.zip", "cache"),
    "head": lambda: list(mrtool.head("a.mr")),
    "inspect": lambda: mrtool.inspect("a.mr", images=True),
    "inspect_all": lambda: mrtool.inspect_all(["."], images=True, html="a.html"),
    "mindspore_dataset": lambda: need_module("mindspore.dataset") and mrtool.mindspore_dataset("a.mr"),
    "open": lambda: list(mrtool.open("a.mr")),
    "relocate": lambda: mrtool.relocate("a.mr", "moved/b.mr"),
    "repair": lambda: mrtool.repair("a.mr", "b.mr"),
    "run": lambda: mrtool.run(save("script.py", "pass")),
    "schemas": lambda: mrtool.schemas(),
    "tokenize": lambda: mrtool.tokenize("some text", "bytes"),
    "view": first_page,
}


def test_every_public_function_and_source_is_tried():
    things = {name: getattr(mrtool, name) for name in mrtool.__all__}
    functions = {name for name, thing in things.items() if callable(thing) and name.islower()}
    assert functions | {name for name, thing in things.items() if hasattr(thing, "plan")} <= set(CALLS)


@pytest.mark.parametrize("name", CALLS)
def test_the_process_is_as_it_was_during_and_after_a_call(name):
    # What other libraries do when they are imported is their own matter.
    imported = {"TFRecord": ["google.protobuf", "google_crc32c"], "mindspore_dataset": ["mindspore.dataset"]}
    for module in imported.get(name, ()):
        need_module(module)
    write()
    before = state()
    with watched(cheap_state) as changes:
        CALLS[name]()
    assert changes == []
    assert state() == before


@pytest.mark.parametrize("kind", ["JPEG", "BMP", "PPM", "TIFF"])
def test_cut_images_are_found_and_sound_ones_pass_whatever_the_host_allows(kind):
    whole = saved(picture(), kind)
    assert "cut short" in decode_problem(whole[: len(whole) * 2 // 3])
    assert decode_problem(whole) is None


def test_every_cut_image_among_many_is_found():
    write(images=[jpeg(), jpeg()[:-300]] * 100)
    (finding,) = (
        found for found in mrtool.inspect("a.mr", images=True).findings if found.code == "bad-image"
    )
    assert "100 " in finding.message


@pytest.mark.filterwarnings("error")
def test_flawed_metadata_warns_nobody():
    flawed = saved(picture(), exif=b"Exif\0\0II*\0\x08\0\0\0\x05\0")
    with pytest.raises(UserWarning, match="EXIF"):
        Image.open(save("a.jpg", flawed))
    assert decode_problem(flawed) is None


def test_long_cells_are_read_whatever_limit_the_host_has_set():
    convert(mrtool.Table(save("a.csv", 'name,text\nsomebody,"say ""hello"",\nthen go"\nx,y\n')))
    assert column_in("text", "b.mr") == ['say "hello",\nthen go', "y"]


def test_a_download_hides_its_own_bars_and_no_others(monkeypatch, capsys):
    hub, utils = need_module("huggingface_hub"), need_module("huggingface_hub.utils")

    def download(_name, tqdm_class, **_options):
        list(tqdm_class(range(3), disable=False))
        return save("model/vocab.txt", "a\n").parent

    monkeypatch.setattr(hub, "snapshot_download", download)
    with watched(utils.are_progress_bars_disabled) as changes:
        assert from_hub("some/model").main.name == "vocab.txt"
    assert (changes, capsys.readouterr().err) == ([], "")
