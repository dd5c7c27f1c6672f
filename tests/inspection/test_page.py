"""`inspect --html`."""

import base64
import io
import os
import pickle
import re
import subprocess
from html.parser import HTMLParser

import numpy as np
from PIL import Image

import mrtool
from tests.support.browser import chromium_command
from tests.support.files import snapshot, write_set
from tests.support.images import jpeg, mask_png

MARKUP = '"><script>alert(1)</script><img src=x>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag, **dict(attrs)})

    def handle_data(self, data):
        self.text += data

    def having(self, key, value):
        return [element for element in self.elements if element.get(key) == value]


def page_of(cli, folder, *options):
    cli("inspect", folder, "--html", "page.html", *options, code=None if options else 0)
    page = Page(folder / "page.html")
    assert not page.having("tag", "script")
    assert all(element.get("src", "data:").startswith("data:") for element in page.elements)
    assert not any("href" in element for element in page.elements)
    return page


def test_images_with_boxes_and_class_names(cli, tmp_path):
    data = io.BytesIO()
    Image.new("RGB", (200, 100), "red").save(data, "JPEG")
    schema = {"image": {"type": "bytes"}, "annotation": {"type": "int32", "shape": [2, 5]}}
    boxes = {"field": "annotation", "columns": ["ymin", "xmin", "ymax", "xmax", "class"]}
    rows = [
        {"image": image, "annotation": [[10, 50, 60, 150, 1], [0, 0, 0, 0, -1]]}
        for image in (data.getvalue(), b"x")
    ]
    write_set(tmp_path / "x.mr", rows, schema, metadata={"boxes": boxes, "classes": [MARKUP, "<b>cat"]})
    page = page_of(cli, tmp_path)
    (box,) = page.having("class", "box")
    assert box["style"].startswith("left:25.00%;top:10.00%;width:50.00%;height:50.00%")
    assert len(page.having("tag", "img")) == 1
    assert all(text in page.text for text in (MARKUP, "<b>cat", "cannot be decoded"))
    titles = ["Findings", "Samples", "Where the bytes go", "Classes"]
    assert sorted(titles, key=page.text.index) == titles


def test_a_schema_tells_how_to_draw_the_boxes_of_another_writer(cli, tmp_path):
    schema = {"image": {"type": "bytes"}, "annotation": {"type": "int32", "shape": [-1, 5]}}
    tables = [[[0, 16, 24, 32, 1], [0, 0, 0, 0, -1]], [[1, 1, 9, 9, 1]] * 3]
    write_set(tmp_path / "x.mr", [{"image": jpeg(), "annotation": table} for table in tables], schema)
    assert not page_of(cli, tmp_path).having("class", "box")
    for name, start in (("ssd", "left:25.00%;top:0.00%"), ("yolov3", "left:0.00%;top:33.33%")):
        page = page_of(cli, tmp_path, "--schema", name)
        assert page.having("class", "box")[0]["style"].startswith(start)
    assert all(text in page.text for text in ("1 box · row 0", "3 boxes · row 1", "Boxes per image"))
    spread = cli("inspect", "x.mr", "--schema", "ssd", "--json", code=None).json["classes"]["boxes_a_picture"]
    assert (spread["min"], spread["max"]) == (1, 3)


def layers_of(page):
    files = (base64.b64decode(layer["src"].partition(",")[2]) for layer in page.having("class", "mask"))
    return [np.asarray(Image.open(io.BytesIO(data))) for data in files]


def test_masks_lie_over_their_images_as_the_trainer_decodes_them(cli, tmp_path):
    schema = {"label": {"type": "bytes"}, "data": {"type": "bytes"}}
    masks = mask_png([[0, 1, 255, 0]]), mask_png([[1]], [0, 0, 0, 128, 0, 0], size=(32, 48)), b"x"
    rows = [{"label": mask, "data": jpeg()} for mask in masks]
    write_set(
        tmp_path / "x.mr", rows, schema, metadata={"masks": {"field": "label"}, "classes": ["a", MARKUP[:20]]}
    )
    page = page_of(cli, tmp_path)
    assert [layer[0, ::16].tolist() for layer in layers_of(page)] == [[0, 1, 255, 0], [38, 38]]
    assert page.having("class", "mask")[1]["style"] == "width:50.00%;height:100.00%"
    assert all(
        text in page.text for text in (f"0 a1 {MARKUP[:20]}255 ignored", "row 138", "mask cannot be decoded")
    )
    write_set(tmp_path / "theirs/x.mr", rows, schema)
    cli("inspect", "theirs", "--html", "theirs.html", "--schema", "deeplab", code=1)
    assert len(layers_of(Page(tmp_path / "theirs.html"))) == 2


def test_each_instance_has_a_colour(cli, tmp_path):
    masks = np.zeros((2, 48, 64), bool)
    masks[0, :, :16] = masks[1, :, 32:48] = True
    row = {
        "image": jpeg(),
        "annotation": [[0, 0, 9, 9, 1, 0]] * 2,
        "mask": masks.tobytes(),
        "mask_shape": masks.shape,
    }
    write_set(tmp_path / "x.mr", [row], "mask-rcnn")
    assert layers_of(page_of(cli, tmp_path, "--schema", "mask-rcnn"))[0][0, ::16].tolist() == [1, 0, 2, 0]


def test_captions_and_second_images_stand_beside_their_images(cli, tmp_path):
    schema = {"image": {"type": "bytes"}, "sketch": {"type": "bytes"}, "text": {"type": "string"}}
    write_set(tmp_path / "x.mr", [{"image": jpeg(), "sketch": jpeg(1), "text": f" {MARKUP}"}], schema)
    page = page_of(cli, tmp_path)
    assert (len(page.having("tag", "img")), len(page.having("class", "grid beside"))) == (2, 1)
    assert f"text  {MARKUP}" in page.text


def test_classes_with_no_rows_take_one_line(cli, tmp_path):
    write_set(
        tmp_path / "x.mr", [{"label": 1}], {"label": {"type": "int32"}}, metadata={"classes": list("xyz")}
    )
    page = page_of(cli, tmp_path)
    assert page.text.endswith("each.y12 classes have no rows: x, z.\n")


def test_text_with_masked_spans(cli, tmp_path):
    ids = list(f"{MARKUP}answer".encode())
    field = {"type": "int32", "shape": [len(ids)]}
    rows = [{"input_ids": ids, "labels": [-100] * len(MARKUP) + ids[len(MARKUP) :]}]
    write_set(
        tmp_path / "x.mr",
        rows,
        {"input_ids": field, "labels": field},
        metadata={"tokenizer": {"format": "bytes"}},
    )
    page = page_of(cli, tmp_path)
    assert f"{MARKUP}answer" in page.text
    assert page.having("class", "masked")


def test_without_the_tokenizer_ids_are_shown(cli, tmp_path):
    rows, schema = (
        [{"ids": [50256, 52], "s": MARKUP}],
        {"ids": {"type": "int32", "shape": [2]}, "s": {"type": "string"}},
    )
    write_set(tmp_path / "x.mr", rows, schema, metadata={"tokenizer": {"name": "gone.json"}})
    assert f"[50256, 52]{MARKUP}" in page_of(cli, tmp_path).text


def test_the_page_stays_small(cli, tmp_path):
    rng = np.random.default_rng(0)
    schema = {"image": {"type": "int32", "shape": [8, 8, 3]}, "label": {"type": "int32"}}
    rows = [{"image": rng.integers(0, 256, (8, 8, 3)), "label": n} for n in range(3000)]
    write_set(tmp_path / "x.mr", rows, schema, metadata={"classes": [f"{n}" * 100 for n in range(3000)]})
    assert len(page_of(cli, tmp_path).having("tag", "img")) == 24
    assert (tmp_path / "page.html").stat().st_size < 50_000


def test_only_an_earlier_page_is_replaced(cli, tmp_path):
    write_set(tmp_path / "x.mr")
    before = snapshot(tmp_path)
    for target in ("x.mr", "x.mr.db", ".", f"no{os.sep}page.html"):
        assert target in cli("inspect", "x.mr", "--html", target, code=1).err
    assert snapshot(tmp_path) == before
    write_set(tmp_path / "y.mr")
    cli("inspect", "x.mr", "--quick", "--html", "page.html")
    assert "2 sets" in page_of(cli, tmp_path).text


def test_a_browser_draws_the_page_and_takes_class_names_for_text(cli, tmp_path):
    data = io.BytesIO()
    Image.new("RGB", (32, 32), (255, 0, 255)).save(data, "PNG")
    rows = [{"image": data.getvalue(), "label": n} for n in range(2)]
    schema = {"image": {"type": "bytes"}, "label": {"type": "int32"}}
    write_set(tmp_path / "x.mr", rows, schema, metadata={"classes": [MARKUP, "</div><h6>cat"]})
    cli("inspect", "x.mr", "--html", "page.html")
    flags = ["--window-size=1000,2000", f"--screenshot={tmp_path / 'page.png'}", "--dump-dom"]
    command = [*chromium_command(tmp_path / "profile"), *flags, (tmp_path / "page.html").as_uri()]
    (tmp_path / "dom.html").write_bytes(
        subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    )

    page = Page(tmp_path / "dom.html")
    assert MARKUP in page.text
    assert "</div><h6>cat" in page.text
    assert [len(page.having("tag", name)) for name in ("script", "h6", "img")] == [0, 0, 2]
    pixels = np.asarray(Image.open(tmp_path / "page.png").convert("RGB"))
    assert (pixels == (255, 0, 255)).all(axis=2).sum() >= 2 * 32 * 32


def test_a_long_array_shows_its_shape_and_a_plot(cli, tmp_path):
    rows = [{"wave": np.append(np.linspace(-2, 3, 299), np.nan).reshape(150, 2)}]
    write_set(tmp_path / "x.mr", rows, {"wave": {"type": "float32", "shape": [150, 2]}})
    page = page_of(cli, tmp_path)
    assert "[150×2]  -2 … 3" in page.text
    points = page.having("tag", "polyline")[0]["points"].split()
    assert (points[0], points[-1]) == ("0,23", "99,1")


def test_a_notebook_shows_sets_reports_and_chosen_rows(tmp_path):
    rows = [{"image": jpeg(n), "label": n % 2} for n in range(5)]
    schema = {"image": {"type": "bytes"}, "label": {"type": "int32"}}
    write_set(tmp_path / "x.mr", rows, schema, metadata={"classes": [MARKUP, "dog"]})
    with mrtool.open("x.mr") as data:
        for shown, numbers in (
            (data, "01234"),
            (pickle.loads(pickle.dumps(mrtool.inspect("x.mr"))), "01234"),
            (pickle.loads(pickle.dumps(mrtool.head(data, rows=[4, 1]))), "41"),
            (mrtool.head(data, where="label=dog", fields=["image"]), "13"),
        ):
            (tmp_path / "cell.html").write_text(shown._repr_html_(), "utf-8")
            page = Page(tmp_path / "cell.html")
            assert "".join(element.get("data-row", "") for element in page.elements) == numbers
            assert (len(page.having("tag", "img")), page.having("tag", "script")) == (len(numbers), [])
    rules = re.findall(r"([^{}]+)\{", page.text)
    assert {one.split()[0] for rule in rules for one in rule.split(",")} == {".mrtool", "@media"}
    assert "x.mr" in mrtool.inspect_all(".")._repr_html_()
