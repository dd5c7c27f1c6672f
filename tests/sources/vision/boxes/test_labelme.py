import base64

import pytest

from tests.support.boxes import boxes_by_mindspore, boxes_in, labelme_json
from tests.support.images import jpeg, metadata_of, pack, rows_in, write_files, write_images

DOG = ("狗", "rectangle", [[30, 40], [10.4, 2]])


def test_mindspore_reads_the_box_of_each_shape(cli, follow, tmp_path):
    shapes = [
        DOG,
        ("cat", "polygon", [[1, 2], [9, 3], [5, 8]], 7),
        ("cat", "circle", [[20, 20], [23, 24]]),
        ("cat", "polygon", [[40, 30], [50, 30], [45, 44]], 7),
        ("cat", "polygon", [[1, 1], [3, 1], [3, 4]]),
        ("cat", "rectangle", [[1, 2], [5, 2], [5, 6], [1, 6]]),
        ("cat", "linestrip", [[1, 2], [9, 3], [5, 8]]),
        ("tail", "point", [[1, 2]]),
        ("__ignore__", "polygon", [[1, 2], [9, 3], [5, 8]]),
    ]
    write_files(
        write_images(tmp_path / "in", "a.jpg", "b.jpg"), {"a.json": labelme_json(*shapes), "c.json": "{}"}
    )
    assert follow("convert", "labelme", "in", "-o", "a.mr", seen="c.json")
    counts = cli("convert", "labelme", "in", "-o", "a.mr", "--exclude", "[bc].*", "--json").json["counts"]
    expected = [[10, 2, 30, 40, 1], [1, 2, 50, 44, 0], [15, 15, 25, 25, 0], [1, 1, 3, 4, 0], [1, 2, 5, 6, 0]]
    assert (boxes_by_mindspore("a.mr"), metadata_of("a.mr")["classes"]) == ([expected], ["cat", "狗"])
    assert counts["points and lines left out, which have no area"] == 2


@pytest.mark.parametrize(
    ("image", "others", "encoding"),
    [
        ("json/a.jpg", {"imagePath": "old name.jpg"}, "gbk"),
        ("photos/b.jpg", {"imagePath": "..\\photos\\b.jpg"}, "utf-8-sig"),
        ("json/a.jpg", {"imagePath": "D:\\work\\a.jpg"}, "utf-8"),
        ("notes.txt", {"imagePath": "a.jpg", "imageData": base64.b64encode(jpeg()).decode()}, "gbk"),
    ],
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_the_image_is_found_wherever_the_tool_left_it(cli, tmp_path, image, others, encoding, is_packed):
    folder = write_images(tmp_path / "in", image)
    write_files(folder, {"json/a.json": labelme_json(DOG, **others).encode(encoding)})
    cli("convert", "labelme", pack(folder, tmp_path / "in.zip") if is_packed else "in/json", "-o", "a.mr")
    assert rows_in("a.mr") == [{"image": jpeg(), "annotation": [[10, 2, 30, 40, 0]]}]
    assert metadata_of("a.mr")["classes"] == ["狗"]


def test_a_label_typed_in_two_ways_stops_the_run(cli, tmp_path):
    write_files(
        write_images(tmp_path / "in", "a.jpg"), {"a.json": labelme_json(("Cat", *DOG[1:]), ("cat", *DOG[1:]))}
    )
    assert "'Cat' and 'cat'" in cli("convert", "labelme", "in", "-o", "a.mr", code=1).err


def test_one_file_leads_to_its_folder(follow, tmp_path):
    write_files(write_images(tmp_path / "in", "a.jpg"), {"a.json": labelme_json(DOG)})
    assert follow("convert", "labelme", "in/a.json", "-o", "a.mr")[0][0]["annotation"] == [[10, 2, 30, 40, 0]]


def test_folders_named_like_parts_share_one_numbering(cli, tmp_path):
    files = {"train/x/a.json": labelme_json(("cat", *DOG[1:])), "val/a.json": labelme_json(DOG)}
    write_files(write_images(tmp_path / "in", "train/x/a.jpg", "val/a.jpg"), files)
    cli("convert", "labelme", "in", "-o", "{split}.mr")
    assert [boxes_in(f"{part}.mr")[0][0][4] for part in ("train", "val")] == [0, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (labelme_json(DOG)[:-9], "not valid JSON"),
        (labelme_json(("", *DOG[1:])), "shape 1 has no label"),
        (labelme_json(("a", "rectangle", [1, 2, 3, 4])), "pairs of x and y"),
        (labelme_json(("a", "cuboid", [[1, 2]])), "no shape of LabelMe"),
        (labelme_json(DOG, imagePath="gone.jpg"), "gone.jpg"),
        (labelme_json(DOG, imageData="a"), "not Base64"),
    ],
)
def test_a_bad_file_costs_one_image(cli, tmp_path, content, message):
    write_files(write_images(tmp_path / "in", "a.jpg"), {"a.json": labelme_json(DOG), "b.json": content})
    assert message in cli("convert", "labelme", "in", "-o", "a.mr", code=1).err
    assert cli("convert", "labelme", "in", "-o", "a.mr", "--on-error", "skip", "--json").json["rows"] == 1
