"""Every kind of mask reaches the trainer as class ids, or is refused."""

import io
import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageOps

import mrtool
from mrtool.media.image_headers import BadImageError
from mrtool.media.masks import read_mask
from tests.support.images import jpeg, mask_png, picture, rows_in, saved, write_files, write_masks
from tests.support.judge import mindspore_rows

VOC = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, 0, 0, 128, 128, 0, 128, 0, 128, 128, 128, 128, 128]
BLACK, RED, BLUE = (0, 0, 0), (255, 0, 0), (0, 0, 255)
CONVERT = "convert", "masks", "in", "-o", "a.mr"


def ids_of(row, columns=4):
    """The ids along the top of the mask, which DeepLabV3 gets unchanged only from an 8-bit grey PNG."""
    assert row["label"][:4] + row["label"][24:26] == b"\x89PNG\x08\x00"
    pixels = np.asarray(Image.open(io.BytesIO(row["label"])))
    return pixels[0, :: pixels.shape[1] // columns].tolist()


def converted(tmp_path, *masks, **options):
    write_masks(tmp_path / "in", **{f"m{n}": mask for n, mask in enumerate(masks)})
    return mrtool.convert(mrtool.Masks("in", **options), "a.mr", workers=1)


def test_mindspore_reads_each_kind_of_mask_as_its_ids(tmp_path):
    grey = mask_png([[0, 1, 2, 255]])
    masks = [
        grey,
        # The trainer's own code takes this one, as it is, for 52, 89, 128 and 0.
        mask_png([[5, 6, 7, 0]], VOC),
        mask_png([[0, 0, 3, 1]], dtype=np.uint16),
        mask_png([[0, 1, 1, 0]], dtype=bool),
        mask_png([[(0, 0, 0), (2, 2, 2), (1, 1, 1), (255, 255, 255)]]),
        mask_png([[(4, 255), (3, 255), (0, 0), (1, 255)]]),
        mask_png([[3, 0, 0, 2]], kind="TIFF", dtype=np.int32),
    ]
    converted(tmp_path, *masks)
    rows = mindspore_rows("a.mr")
    assert list(map(ids_of, rows)) == [
        [0, 1, 2, 255], [5, 6, 7, 0], [0, 0, 3, 1], [0, 1, 1, 0], [0, 2, 1, 255], [4, 3, 0, 1], [3, 0, 0, 2],
    ]  # fmt: skip
    assert rows[0] == {"file_name": "m0.jpg", "data": jpeg(0), "label": grey}


def test_the_summary_gives_the_pixels_of_each_class(cli, tmp_path):
    write_masks(tmp_path / "in", a=mask_png([[0, 0, 2, 255]]), b=mask_png([[0, 2]], VOC))
    lines = cli(*CONVERT, "--classes", "sky,sea,road").out.splitlines()
    start = lines.index("Pixels per class")
    assert lines[start - 1 : start + 6] == [
        "palette masks converted to 8-bit grey PNG of class ids: 1",
        "Pixels per class",
        "   50.00%  0 sky: 3,072 pixels in 2 masks",
        "   37.50%  2 road: 2,304 pixels in 2 masks",
        "   12.50%  255 (ignored): 768 pixels in 1 mask",
        "  No pixel has the class 1 sea.",
        "Train with num_classes: 3 and ignore_label: 255.",
    ]
    assert mrtool.open("a.mr").metadata["classes"] == ["sky", "sea", "road"]


@pytest.mark.parametrize(
    "text",
    [
        "0 0 0 天空\n0 0 255 road\n255 0 0\tfacade\n",
        "name,r,g,b\r\n天空, 0, 0, 0\r\nroad,0,0,255\r\nfacade,255,0,0\r\n",
        "# label:color_rgb:parts:actions\n天空:0,0,0::\nroad:0,0,255::\nfacade:255,0,0::\n",
        "id;name;r;g;b\n2;facade;255;0;0\n0;天空;0;0;0\n1;road;0;0;255\n",
        "255,0,0,2,facade\n0,0,0,0,天空\n0,0,255,1,road\n",
        "Colours,,,,\n,,,,\nname,r,g,b,note\n天空,0,0,0,up\n,,,,\nroad,0,0,255,down\nfacade,255,0,0,\n",
        "#000000 天空\n#0000FF road\n#ff0000 facade\n",
        json.dumps({"天空": BLACK, "road": "#0000ff", "facade": RED}),
        json.dumps([{"name": n, "color": c} for n, c in (("天空", BLACK), ("road", BLUE), ("facade", RED))]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk"])
def test_a_colour_map_is_read_as_people_save_it(tmp_path, text, encoding):
    write_files(tmp_path, {"colors": text.encode(encoding)})
    shrunk = mask_png([[0, 1, 1, 2]], [*RED, *BLACK, *BLUE])
    converted(tmp_path, mask_png([[BLACK, RED, BLUE, RED]]), shrunk, colors="colors")
    assert list(map(ids_of, rows_in("a.mr"))) == [[0, 2, 1, 2], [2, 0, 0, 1]]
    assert mrtool.open("a.mr").metadata["classes"] == ["天空", "road", "facade"]


def test_classes_in_another_order_renumber_the_named_colours(tmp_path):
    colors = {"sky": BLACK, "road": BLUE, "car": RED}
    converted(tmp_path, mask_png([[BLACK, RED, BLUE, RED]]), colors=colors, classes="sky,bus,car,road")
    assert ids_of(rows_in("a.mr")[0]) == [0, 2, 3, 2]
    with pytest.raises(mrtool.UsageError, match="but lacks sky"):
        mrtool.convert(mrtool.Masks("in", colors=colors, classes="car,road"), "b.mr")


def test_names_follow_their_colours_to_new_ids(tmp_path):
    colors = {"void": BLACK, "road": BLUE, "car": RED}
    converted(tmp_path, mask_png([[BLACK, RED, BLUE, RED]]), colors=colors, ids="0=255,1-2=0-1")
    assert ids_of(rows_in("a.mr")[0]) == [255, 1, 0, 1]
    assert mrtool.open("a.mr").metadata["classes"] == ["road", "car"]


@pytest.mark.parametrize("ids", ["300=1, 7=255", {300: 1, 7: 255}, "ids.json", "ids.csv"])
def test_an_id_map_leaves_other_values_alone(tmp_path, ids):
    write_files(tmp_path, {"ids.json": '{"300": 1,\n"7": 255}', "ids.csv": "300,1\r\n7,255\r\n"})
    converted(tmp_path, mask_png([[300, 7, 2, 0]], dtype=np.uint16), ids=ids)
    assert ids_of(rows_in("a.mr")[0]) == [1, 255, 2, 0]


@pytest.mark.parametrize(
    ("masks", "readings"),
    [
        ([mask_png([[0, 255, 255, 0]])], [[0, 1, 1, 0]]),
        ([mask_png([[0, 38, 75, 0]])], [[0, 1, 2, 0], [0, 38, 75, 0]]),
        ([mask_png([[0] * 14 + [9, 250, 240] + [255] * 15])], [[0, 0, 1, 1], [0, 0, 240, 255]]),
        ([mask_png([[BLACK, RED, BLUE, RED]])], [[0, 2, 1, 2]]),
        (
            [mask_png([[BLACK, (0, 128, 0), (192, 128, 128), (224, 224, 192)]])],
            [[0, 2, 15, 255], [0, 1, 2, 3]],
        ),
        (
            [mask_png([[0, 1, 0, 1]], [*BLACK, *RED]), mask_png([[0, 1]], [*BLACK, *BLUE])],
            [[0, 2, 0, 2], [0, 1, 0, 1]],
        ),
    ],
)
def test_values_that_may_be_no_ids_stop_the_run(follow, tmp_path, masks, readings):
    write_masks(tmp_path / "in", **{f"m{n}": mask for n, mask in enumerate(masks)})
    assert [ids_of(rows[0]) for rows in follow(*CONVERT)] == readings


def test_cityscapes_gets_the_ids_that_it_scores(follow, tmp_path):
    files = {"leftImg8bit/val/ulm/ulm_01_leftImg8bit.png": saved(picture(), "PNG")}
    for kind in ("labelIds", "instanceIds", "color"):
        files[f"gtFine/val/ulm/ulm_01_gtFine_{kind}.png"] = mask_png([[7, 26, 4, 33 * (kind == "labelIds")]])
    write_files(tmp_path / "in", files)
    assert [ids_of(rows[0]) for rows in follow(*CONVERT)] == [[0, 13, 255, 18], [7, 26, 4, 33]]


@pytest.mark.parametrize(
    ("mask", "options", "reason"),
    [
        (mask_png([[0, 1]], size=(32, 24)), [], "b.jpg: it is 64 x 48, but its mask is 32 x 24"),
        (mask_png([[0, 1]], kind="JPEG"), [], "b.png: it is a JPEG"),
        (mask_png([[0, 1]], kind="WEBP"), [], "lossy WebP"),
        (mask_png([[0, 1]])[:-20], [], "cut short"),
        (mask_png([[0, 300]], dtype=np.uint16), [], "it holds 300, but class ids go from 0 to 254"),
        (mask_png([[0, 0.5]], kind="TIFF", dtype=np.float32), [], "fractions"),
        (mask_png([[(0, 0, 0, 0), (0, 0, 0, 255)]]), [], "only in transparency"),
        (mask_png([[0, 2]]), ["--classes", "sky,sea"], "the id 2, but the classes go from 0 to 1"),
        (mask_png([[BLACK, RED]]), ["--colors", "000000,010101"], "lacks #ff0000 (1,536 pixels)"),
    ],
)
def test_a_bad_record_stops_the_run_or_is_left_out_of_the_counts(cli, tmp_path, mask, options, reason):
    write_masks(tmp_path / "in", a=mask_png([[0, 1]]), b=mask)
    assert reason in cli(*CONVERT, *options, code=1).err
    result = cli(*CONVERT, *options, "--on-error", "skip", "--json").json
    assert (result["rows"], result["skipped"], result["counts"]["pixels of the id 0"]) == (1, 1, 1536)


@pytest.mark.parametrize(
    ("orientation", "size", "exif", "is_turned"),
    [
        (6, (48, 64), "report", True),
        (6, (64, 48), "apply", False),
        (3, (64, 48), "apply", True),
        (3, (64, 48), "ignore", False),
    ],
)
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_no_stored_image_is_left_for_opencv_to_turn(tmp_path, orientation, size, exif, is_turned, kind):
    photo = saved(picture(), kind, orientation)
    write_files(tmp_path, {"in/images/a.jpg": photo, "in/masks/a.png": mask_png([[0, 1]], size=size)})
    mrtool.convert(mrtool.Masks("in", exif=exif), "a.mr", workers=1)
    stored, given = (Image.open(io.BytesIO(data)) for data in (rows_in("a.mr")[0]["data"], photo))
    expected = np.asarray(ImageOps.exif_transpose(given) if is_turned else given, int)
    assert 0x0112 not in stored.getexif()
    assert np.abs(np.asarray(stored) - expected).mean() <= 3 * is_turned


def test_a_mask_that_fits_its_photo_either_way_up_is_not_guessed(follow, tmp_path):
    write_files(write_masks(tmp_path / "in"), {"images/a.jpg": jpeg(orientation=3)})
    turned, stored = follow(*CONVERT, seen="either way up")
    assert turned[0]["data"] != stored[0]["data"]


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("--ids", "1=256", "ids up to 255"),
        ("--ids", "1-3=0-1", "'1-3=0-1' is none"),
        ("--ids", "1=2,0-1=3", "two ids"),
        ("--colors", "a 0 0\nb 0 0 1", "'a 0 0'"),
        ("--colors", "a 0 0 0\nb 0 0 0", "to two classes"),
        ("--colors", "a 0 0 0\nb 0 0 256", "'b 0 0 256'"),
        ("--colors", "a 0 0 0 0\nb 1 0 0 1", "which is the id"),
        ("--colors", "name,b,g,r\na,0,0,1", "red first"),
    ],
)
def test_a_map_that_is_wrong_or_unclear_is_refused(cli, tmp_path, option, text, message):
    write_files(write_masks(tmp_path / "in"), {"map.txt": text})
    assert message in cli(*CONVERT, option, "in/map.txt", code=None).err


@pytest.mark.parametrize("shape", [(2000, 2001), (3, 1_000_001)])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_striped_mask_takes_a_few_bytes_a_pixel(shape, mode):
    ids = np.resize(np.uint8([0, 1, 2]), shape)
    ids[-1, -5:] = 7
    data = saved(Image.fromarray(ids).convert(mode), "PNG")
    tracemalloc.start()
    try:
        mask = read_mask(data)
        painted = mask.painted({value: value + 1 for value in mask.pixels})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * ids.size
    assert np.array_equal(painted, ids + 1)
    assert mask.pixels == dict(zip(*np.unique(ids, return_counts=True)))


def test_a_photo_is_no_mask():
    noise = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    with pytest.raises(BadImageError, match="like a photo"):
        read_mask(saved(Image.fromarray(noise), "PNG"))
