import pytest

from tests.support.boxes import boxes_by_mindspore, boxes_in, manifest_line
from tests.support.images import (
    labels_in,
    metadata_of,
    pixels_of,
    rows_in,
    voc_xml,
    write_files,
    write_images,
)
from tests.support.judge import mindspore_rows

SHAPES = {
    "polygon": "<x1>10</x1><y1>5</y1><x2>30</x2><y2>8</y2><x3>20</x3><y3>40</y3>",
    "circle": "<cx>20</cx><cy>30</cy><r>5</r>",
    "point": "<x1>1</x1><y1>2</y1>",
    **dict.fromkeys(("line", "dashed", "polyline"), "<x1>1</x1><y1>2</y1><x2>8</x2><y2>9</y2>"),
}
OBJECTS = "".join(f"<object><name>cat</name><{tag}>{body}</{tag}></object>" for tag, body in SHAPES.items())
DOG = voc_xml("a.jpg", ("dog", (1, 2, 3, 4), 0))


@pytest.fixture
def manifest(tmp_path):
    """The images are a copy of a bucket, and the XML files lie beside the manifest, as they are published."""
    write_images(tmp_path / "bucket", "pets/a.jpg", "pets/b.jpg", "pets/c.jpg")
    files = {"annotations/a.xml": f"<annotation>{OBJECTS}</annotation>", "annotations/b.xml": DOG}

    def write(*lines):
        write_files(tmp_path / "V001", {**files, "V001.manifest": "".join(lines)})
        return "convert", "manifest", "V001/V001.manifest", "--root", "bucket"

    return write


def test_mindspore_reads_the_classes_of_each_usage(cli, manifest):
    command = manifest(
        manifest_line("s3://b/pets/a.jpg", "猫", usage="TRAIN"),
        manifest_line("obs://b/pets/b.jpg", "猫", "猫", usage="eval"),
        manifest_line("s3://b/pets/c.jpg", "dog", usage="train"),
        manifest_line("s3://b/pets/b.jpg", usage="TRAIN"),
        manifest_line("s3://b/pets/c.jpg", usage="INFERENCE"),
    )
    assert "have no annotation: 1" in cli(*command, "-o", "{split}.mr", "--resize", 24).out
    assert [(row["file_name"], row["label"]) for row in mindspore_rows("train.mr")] == [
        ("pets/a.jpg", 1),
        ("pets/c.jpg", 0),
    ]
    assert (labels_in("eval.mr"), labels_in("inference.mr")) == ([("pets/b.jpg", 1)], [("pets/c.jpg", -1)])
    assert metadata_of("eval.mr")["classes"] == ["dog", "猫"]
    assert pixels_of(rows_in("eval.mr")[0]["image"]).shape == (24, 32, 3)


def test_mindspore_reads_the_box_of_each_shape_that_has_an_area(cli, manifest):
    command = manifest(
        manifest_line("s3://b/pets/a.jpg", "s3://out/V001/annotations/a.xml", usage="train"),
        manifest_line("s3://b/pets/b.jpg", "./annotations/b.xml", usage="test"),
        manifest_line("s3://b/pets/c.jpg", usage="inference"),
    )
    result = cli(*command, "-o", "{split}.mr", "--schema", "ssd")
    assert boxes_by_mindspore("train.mr") == [[[5, 10, 40, 30, 1], [25, 15, 35, 25, 1]]]
    assert boxes_in("test.mr") == [[[2, 1, 4, 3, 2]]]
    assert "points and lines left out, which have no area: 4" in result.out
    assert "the part inference" in result.err


def test_the_files_of_one_image_are_joined(cli, manifest):
    cli(*manifest(manifest_line("pets/a.jpg", "annotations/b.xml", "annotations/a.xml")), "-o", "a.mr")
    assert boxes_in("a.mr") == [[[1, 2, 3, 4, 1], [10, 5, 30, 40, 0], [15, 25, 25, 35, 0]]]


def test_with_classes_and_boxes_the_user_chooses(follow, manifest):
    classes, boxes = follow(*manifest(manifest_line("pets/a.jpg", "owl", "annotations/b.xml")), "-o", "a.mr")
    assert (classes[0]["label"], boxes[0]["annotation"]) == (0, [[1, 2, 3, 4, 0]])


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("cat", manifest_line("pets/b.jpg", "cat", "dog"), "the classes cat, dog"),
        ("cat", manifest_line("pets/b.jpg", "cat", usage="../x"), "its usage is"),
        ("cat", manifest_line("pets/b.jpg", "cat")[:-9], "not valid JSON"),
        (
            "annotations/b.xml",
            manifest_line("pets/b.jpg", "annotations/gone.xml"),
            "gone.xml: there is no such",
        ),
    ],
)
def test_a_bad_line_costs_one_image(cli, manifest, good, bad, message):
    command = (*manifest(manifest_line("pets/a.jpg", good), bad), "-o", "a.mr")
    error = cli(*command, code=1).err
    assert "line 2" in error
    assert message in error
    assert cli(*command, "--on-error", "skip", "--json").json["rows"] == 1


def test_another_kind_of_manifest_and_a_wrong_root_are_explained(cli, manifest):
    sound = manifest_line("s3://b/a.wav", "cat").replace("image_", "audio_")
    assert "annotated for audio_classification" in cli(*manifest(sound), "-o", "a.mr", code=1).err
    assert "--root" in cli(*manifest(manifest_line("s3://b/pets/a.jpg", "cat"))[:3], "-o", "a.mr", code=1).err
