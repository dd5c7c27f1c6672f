"""Our judgement of an image, against what MindSpore's decoder does with it."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile, ImageOps, features

from mrtool.media.image_check import decode_problem
from tests.support.images import decoded_by_mindspore, jpeg, picture, pixels_of, rows_in, saved, write_files
from tests.support.judge import mindspore_rows

RGB = picture()
RGBA = Image.merge("RGBA", [*RGB.split(), RGB.convert("L")])
JPEG, PROGRESSIVE, PNG = jpeg(), jpeg(progressive=True), saved(RGB, "PNG")
TEXT_CHUNK_WITH_WRONG_CHECKSUM = b"\0\0\0\3tEXta\0b\0\0\0\0"

GOOD = {
    **{f"{mode}.jpg": saved(RGB.convert(mode)) for mode in ("RGB", "L", "CMYK")},
    **{f"{mode}.png": saved(RGBA.convert(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
    **{f"plain.{kind}": saved(RGB, kind) for kind in ("bmp", "tiff", "ppm")},
    "lzw.tiff": saved(RGB, "TIFF", compression="tiff_lzw"),
    "progressive.jpg": PROGRESSIVE,
    "optimised.jpg": jpeg(optimize=True, quality=30),
    "trailer.jpg": JPEG + b"a video, as phones append",
    "stray bytes.jpg": JPEG[:20] + b"ab" + JPEG[20:],
    "no end marker.jpg": JPEG[:-2],
    "half an end marker.jpg": JPEG[:-1],
    "really a png.jpg": PNG,
    "no suffix": JPEG,
    "bad comment.png": PNG[:33] + TEXT_CHUNK_WITH_WRONG_CHECKSUM + PNG[33:],
}
FOREIGN = {
    "a.gif": saved(RGB, "GIF"),
    "moving.gif": saved(RGB, "GIF", save_all=True, append_images=[picture(1)]),
    "dim.pgm": b"P5 64 48 15\n" + (np.asarray(RGB.convert("L")) >> 4).tobytes(),
    "a.tga": saved(RGB, "TGA"),
    "alpha.tiff": saved(RGBA, "TIFF"),
    "really a webp.jpg": saved(RGB, "WEBP"),
    **({"a.avif": saved(RGB, "AVIF")} if "avif" in features.get_supported_modules() else {}),
}
BAD = {
    "empty": (b"", "empty"),
    "web page": (b"<!DOCTYPE html><title>404", "web page"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    "heic": (b"\0\0\0\x18ftypheic" + bytes(40), "HEIC"),
    "jpeg cut in its header": (JPEG[:100], "cut short"),
    "jpeg cut": (JPEG[:-300], "cut short"),
    "jpeg cut and closed": (JPEG[:-300] + b"\xff\xd9", "cut short"),
    "progressive with no end": (PROGRESSIVE[:-2], "cut short"),
    "png with no end": (PNG[:-12], "cut short"),
    "png checksum": (PNG[:-13] + bytes([PNG[-13] ^ 1]) + PNG[-12:], "checksum"),
    "bmp cut": (saved(RGB, "BMP")[:-9], "cut short"),
    "float tiff": (saved(RGB.convert("F"), "TIFF"), "floating-point"),
    "too wide": (saved(Image.new("1", (1_000_001, 1)), "PNG"), "1,000,001"),
}
# The other JPEGs would hang MindSpore or crash it.
SAFE_TO_TRY = [
    name for name in BAD if name not in ("jpeg cut in its header", "jpeg cut", "progressive with no end")
]


@pytest.mark.filterwarnings("ignore:Palette images")
def test_mindspore_decodes_all_that_is_kept_and_nothing_that_is_refused(cli, tmp_path):
    originals = {**GOOD, **FOREIGN}
    counts = cli("convert", "images", write_files(tmp_path / "in", originals), "-o", "a.mr", "--json").json[
        "counts"
    ]
    kept = {row["file_name"]: row["image"] for row in mindspore_rows("a.mr")}
    assert {name: kept[name] for name in GOOD} == GOOD
    assert sum(amount for name, amount in counts.items() if "stored as PNG" in name) == len(FOREIGN)
    assert counts["animations cut to their first frame"] == 1

    refused = [*FOREIGN.values(), *(BAD[name][0] for name in SAFE_TO_TRY)]
    decoded = decoded_by_mindspore([*(kept[name] for name in originals), *refused])
    for name, pixels in zip(originals, decoded):
        expected = pixels_of(JPEG if "end marker" in name else PNG if "comment" in name else originals[name])
        assert np.abs(pixels.astype(int) - expected).max() <= 2, name
        assert decode_problem(kept[name]) is None
    for data, pixels in zip(refused, decoded[len(originals) :]):
        assert decode_problem(data)
        assert pixels is None or np.abs(pixels.astype(int) - np.asarray(RGB)).max() > 100


@pytest.mark.parametrize("name", BAD)
def test_a_bad_image_fails_with_its_name(cli, tmp_path, name):
    data, reason = BAD[name]
    write_files(tmp_path / "in", {"bird/1.jpg": JPEG, "cat/2.jpg": data})
    error = cli("convert", "images", "in", "-o", "a.mr", code=1).err
    assert "in/cat/2.jpg" in error
    assert reason in error


@pytest.mark.parametrize(("check", "kept"), [("decode", "a"), ("header", "ab"), ("none", "abcd")])
def test_a_faster_check_finds_less(cli, tmp_path, check, kept):
    contents = [JPEG, BAD["png checksum"][0], BAD["jpeg cut"][0], b"text", b""]
    write_files(tmp_path / "in", {f"{name}.jpg": data for name, data in zip("abcde", contents)})
    cli("convert", "images", "in", "-o", "a.mr", "--check", check, "--on-error", "skip")
    assert "".join(row["file_name"][0] for row in rows_in("a.mr")) == kept


def test_a_jpeg_is_cut_from_the_first_byte_before_its_end_marker():
    assert [cut for cut in range(200) if not decode_problem(JPEG[: len(JPEG) - cut])] == [0, 1, 2]


def test_a_process_that_allows_cut_images_does_not_blind_the_check(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert "cut short" in decode_problem(JPEG[:-300])
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_a_small_file_that_claims_too_many_pixels_is_refused_undecoded(cli, tmp_path):
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + PNG[24:29]
    write_files(
        tmp_path / "in", {"a.png": PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]}
    )
    assert "limit of 128,000,000" in cli("convert", "images", "in", "-o", "a.mr", code=1).err


@given(st.sampled_from([*GOOD.values(), *FOREIGN.values(), jpeg(orientation=6)]), st.data())
def test_damage_gives_a_clause_and_never_an_exception(data, draws):
    at = draws.draw(st.integers(0, min(len(data), 700) - 1))
    problem = decode_problem(data[:at] + draws.draw(st.binary(max_size=4)) + data[at + 2 :])
    assert problem is None or not problem.endswith(".")


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_exif_rotation_is_reported_or_applied(cli, tmp_path, kind):
    photos = [saved(RGB, kind, orientation) for orientation in range(1, 9)]
    write_files(tmp_path / "in", {f"{number}.jpg": data for number, data in enumerate(photos)})
    assert "MindSpore ignores: 7" in cli("convert", "images", "in", "-o", "a.mr", "--exif", "report").out
    assert [row["image"] for row in rows_in("a.mr")] == photos
    assert "EXIF rotation: 7" in cli("convert", "images", "in", "-o", "b.mr").out
    assert rows_in("b.mr")[0]["image"] == photos[0]
    for data, row in zip(photos, rows_in("b.mr")):
        turned = Image.open(io.BytesIO(row["image"]))
        upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
        assert (turned.format, turned.getexif().get(0x0112, 1)) == (kind, 1)
        assert np.abs(np.asarray(turned, int) - upright).mean() <= (5 if kind == "JPEG" else 0)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ("--resize 24", [(32, 24), (24, 32), (32, 24)]),
        ("--resize 20x10", [(20, 10)] * 3),
        ("--crop 40", [(40, 40)] * 3),
        ("--resize 24 --crop 20x22", [(20, 22)] * 3),
    ],
)
def test_resizing_and_cropping_come_after_turning(cli, tmp_path, options, sizes):
    write_files(tmp_path / "in", {"a.jpg": JPEG, "b.jpg": jpeg(orientation=6), "c.gif": FOREIGN["a.gif"]})
    assert "resized or cropped: 3" in cli("convert", "images", "in", "-o", "a.mr", *options.split()).out
    images = [Image.open(io.BytesIO(row["image"])) for row in rows_in("a.mr")]
    assert [image.size for image in images] == sizes
    assert [image.format for image in images] == ["JPEG", "JPEG", "PNG"]


def test_a_crop_is_the_centre_and_an_image_of_the_right_size_is_untouched(cli, tmp_path):
    small = saved(picture(size=(20, 10)))
    write_files(tmp_path / "in", {"a.png": PNG, "b.jpg": small})
    cli("convert", "images", "in", "-o", "a.mr", "--crop", "20x10")
    cropped, untouched = (row["image"] for row in rows_in("a.mr"))
    assert np.array_equal(pixels_of(cropped), np.asarray(RGB)[19:29, 22:42])
    assert untouched == small
    assert "smaller than the crop" in cli("convert", "images", "in", "-o", "b.mr", "--crop", "30", code=1).err


def test_decoded_pixels_have_one_shape_and_a_stated_cost(cli, tmp_path):
    grey = np.asarray(RGB.convert("L"))
    deep = saved(Image.fromarray(grey.astype(np.uint16) * 256 + 200), "PNG")
    write_files(tmp_path / "in", {"cat/a.jpg": JPEG, "cat/b.png": GOOD["RGBA.png"], "dog/c.png": deep})
    notes = cli("convert", "images", "in", "-o", "a.mr", "--schema", "images-pixels").err
    assert "11.2 KiB to 20.2 KiB per image" in notes
    found = [row["image"] for row in mindspore_rows("a.mr")]
    assert found[0].dtype == np.int32
    assert np.array_equal(found, [pixels_of(JPEG), np.asarray(RGB), np.dstack([grey] * 3)])

    write_files(tmp_path / "in", {"dog/d.png": saved(picture(size=(9, 9)), "PNG")})
    error = cli("convert", "images", "in", "-o", "b.mr", "--schema", "images-pixels", code=1).err
    assert "d.png: it is 9 x 9, but the schema holds 64 x 48" in error


def test_a_schema_of_ones_own_may_take_grey_pixels_and_other_columns(cli, tmp_path):
    write_files(tmp_path / "in", {"cat/a.png": PNG})
    schema = '{"x": {"type": "int32", "shape": [48, 64]}, "class_name": {"type": "string"}, "width": {"type": "int32"}}'
    cli("convert", "images", "in", "-o", "a.mr", "--schema", schema, "--map", "x=image")
    assert rows_in("a.mr") == [{"x": np.asarray(RGB.convert("L")).tolist(), "class_name": "cat", "width": 64}]


@pytest.mark.parametrize(
    "options",
    [
        "--check all",
        "--exif yes",
        "--resize 0",
        "--crop big",
        "--resize 8x8 --crop 9",
        "--quality 0",
        "--layout x",
    ],
)
def test_a_wrong_option_is_a_usage_error(cli, options):
    assert options.split()[0] in cli("convert", "images", "in", "-o", "a.mr", *options.split(), code=2).err
