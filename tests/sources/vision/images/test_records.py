"""Captions, other columns, several labels and second images stay with their images."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mrtool
from tests.support.images import (
    jpeg,
    mask_png,
    metadata_of,
    pack,
    pixels_of,
    rows_in,
    write_files,
    write_images,
)
from tests.support.judge import mindspore_rows, plain
from tests.support.needs import need_module
from tests.support.tables import jsonl

TEXTS = ["007", "7", '"Hi"', " pad ", '5" nail, 猫']
NAMES = [f"{number}.jpg" for number in range(len(TEXTS))]


def converted(*paths, schema=None, columns=None, **options):
    """The rows of each part."""
    source = mrtool.Images(paths, **options)
    result = mrtool.convert(source, "a.mr", schema=schema, columns=columns, workers=1, overwrite=True)
    return {written.paths[0].stem[2:]: rows_in(written.paths[0]) for written in result.sets}


def column(rows, name):
    return [row[name] for row in rows]


def write_tar(path, *samples):
    """A shard as the webdataset library writes it, with the files of each key side by side."""
    Path(path).parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz" if str(path).endswith("gz") else "w") as archive:
        for key, files in samples:
            for ending, data in sorted(files.items()):
                member, content = tarfile.TarInfo(f"{key}.{ending}"), io.BytesIO()
                member.size = content.write(data if isinstance(data, bytes) else str(data).encode())
                archive.addfile(member, io.BytesIO(content.getvalue()))


def write_parquet(path, features=None, **columns):
    """A file as the datasets library writes it, in which a column of bytes becomes a struct."""
    for name, values in columns.items():
        if isinstance(values[0], bytes):
            columns[name] = [data and {"bytes": data, "path": f"{n}.jpg"} for n, data in enumerate(values)]
    info = {"huggingface": json.dumps({"info": {"features": features or {}}})}
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    need_module("pyarrow.parquet").write_table(need_module("pyarrow").table(columns, metadata=info), path)


def class_label(*names):
    return {"names": names, "_type": "ClassLabel"}


def test_mindspore_reads_a_webdataset_sample_with_all_its_files():
    array = io.BytesIO()
    np.save(array, np.array([0.5, 2], np.float32))
    files = {
        "jpg": jpeg(),
        "cls": 3,
        "txt": "007\n",
        "edges.png": mask_png([[0, 9]]),
        "emb.npy": array.getvalue(),
    }
    first = {**files, "json": '{"score": 0.25, "text": "other", "error": null}'}
    write_tar("a.tar", ("x/b", first), ("x/a", {**files, "cls": 0, "json": '{"score": 2, "text": ""}'}))
    mrtool.convert(mrtool.Images("a.tar"), "a.mr", workers=2)
    rows = mindspore_rows("a.mr")
    shared = {"image": jpeg(), "edges": files["edges.png"], "text": "007\n", "emb": [0.5, 2]}
    assert plain(rows) == [
        {**shared, "label": 3, "file_name": "x/b.jpg", "score": 0.25, "json_text": "other"},
        {**shared, "label": 0, "file_name": "x/a.jpg", "score": 2, "json_text": ""},
    ]
    assert [rows[0][name].dtype for name in ("label", "emb", "score")] == ["int32", "float32", "float64"]


@pytest.mark.parametrize(
    ("name", "line", "head"),
    [
        ("a.txt", "{}\t{}\n", ""),
        ("a.txt", "{}\t{}\r\n", "\ufeff"),
        ("a.txt", "{} {}\n", ""),
        ("a.txt", "{}\t{}\n", "path\ttext\n"),
        ("a.tsv", "{}\t{}\n", ""),
        ("a.csv", '{},"{}"\r\n', "image,text\r\n"),
    ],
)
def test_text_stays_as_it_is_written(tmp_path, name, line, head):
    texts = [text.replace('"', '""') for text in TEXTS] if name == "a.csv" else TEXTS
    write_files(write_images(tmp_path, *NAMES), {name: head + "".join(map(line.format, NAMES, texts))})
    rows = converted(name, keep="all")[""]
    assert rows == [{"image": jpeg(n), "file_name": NAMES[n], "text": text} for n, text in enumerate(TEXTS)]


def test_captions_after_a_tab_may_all_have_spaces(tmp_path):
    texts = {"a 1.jpg": "a cat on a mat", "b.jpg": "a scan of b.png"}
    write_files(
        write_images(tmp_path, *texts), {"a.txt": "".join(map("{}\t{}\n".format, texts, texts.values()))}
    )
    assert {row["file_name"]: row["text"] for row in converted("a.txt", keep="all")[""]} == texts


@pytest.mark.parametrize(
    ("field", "columns"), [("text", {}), ("gt", {}), ("label", {}), ("words", {"words": "class_name"})]
)
def test_a_string_field_takes_the_text_of_a_list(tmp_path, field, columns):
    write_files(write_images(tmp_path, *NAMES), {"a.txt": "".join(map("{}\t{}\n".format, NAMES, TEXTS))})
    schema = {"image": {"type": "bytes"}, field: {"type": "string"}}
    assert column(converted("a.txt", schema=schema, columns=columns)[""], field) == TEXTS


def test_other_columns_are_typed_as_in_a_table(cli, tmp_path):
    text = 'path,label,caption,Größe (cm),ids,width\n0.jpg,dog,12,1.5,"[1, 2]",5\n1.jpg,cat,7,,[3],6\n'
    write_files(write_images(tmp_path, *NAMES), {"a.csv": text})
    options = "a.csv", "--fill", 0, "--type", "width=int32", "--json"
    table = cli("convert", "table", *options, "-o", "t.mr", "--drop", "path", "--type", "caption=string").json
    images = cli("convert", "images", *options, "-o", "a.mr", "--keep", "all").json
    assert images["schema"] == {
        "image": {"type": "bytes"},
        "file_name": {"type": "string"},
        **table["schema"],
    }
    assert [{name: row[name] for name in table["schema"]} for row in rows_in("a.mr")] == rows_in("t.mr")
    assert images["counts"] == {"empty values filled in Gro_e_cm": 1}
    rows = converted("a.csv", keep="caption")[""]
    assert rows[0] == {"image": jpeg(), "label": 1, "file_name": "0.jpg", "caption": "12"}


@pytest.mark.parametrize("packed", [None, "in.zip", "in.tar.gz"])
def test_an_image_folder_of_hugging_face_keeps_its_parts_classes_and_captions(tmp_path, packed):
    folder = write_images(tmp_path / "in", "train/a.jpg", "train/b.jpg", "test/a.jpg")
    records = [{"file_name": f"{name}.jpg", "text": name, "label": label} for name, label in ("by", "ax")]
    files = {
        "train/metadata.jsonl": jsonl(*records),
        "test/metadata.csv": "file_name,text,label\na.jpg,1,y\n",
    }
    write_files(folder, files)
    assert converted(pack(folder, tmp_path / packed) if packed else "in") == {
        "train": [
            {"image": jpeg(1), "label": 1, "file_name": "b.jpg", "text": "b"},
            {"image": jpeg(0), "label": 0, "file_name": "a.jpg", "text": "a"},
        ],
        "test": [{"image": jpeg(2), "label": 1, "file_name": "a.jpg", "text": "1"}],
    }
    assert metadata_of("a_test.mr")["classes"] == ["x", "y"]


def test_one_list_of_metadata_may_name_the_images_of_several_parts(tmp_path):
    folder = write_images(tmp_path / "in", "data/test/a.jpg", "data/train/a.jpg", "data/train/b.jpg")
    write_files(folder, {"metadata.csv": "file_name,text\ndata/test/a.jpg,x\ndata/train/a.jpg,y\n"})
    with pytest.raises(mrtool.DataError, match=r"b\.jpg"):
        converted("in")
    (folder / "data/train/b.jpg").unlink()
    assert {part: column(rows, "text") for part, rows in converted("in").items()} == {
        "train": ["y"],
        "test": ["x"],
    }


def test_folders_beside_captions_may_be_classes(follow, tmp_path):
    folder = write_images(tmp_path / "in", "dog/a.jpg", "cat/a.jpg")
    write_files(folder, {"metadata.csv": "file_name,text\ndog/a.jpg,x\ncat/a.jpg,y\n"})
    readings = follow("convert", "images", "in", "-o", "a.mr")
    assert [[(row.get("label"), row["text"]) for row in rows] for rows in readings] == [
        [(1, "x"), (0, "y")],
        [(None, "x"), (None, "y")],
    ]


def test_captions_in_files_beside_the_images(follow, tmp_path):
    write_files(
        write_images(tmp_path / "in", "a.1.jpg", "a.2.jpg"), {"a.1.txt": "A cat.\r\n", "a.2.txt": "\ufeff猫"}
    )
    assert column(follow("convert", "images", "in", "-o", "a.mr")[-2], "text") == ["A cat.", "猫"]


def test_short_captions_in_gbk_are_judged_together(tmp_path):
    texts = {"a.txt": "猫", "b.txt": "一只小狗在草地上奔跑"}
    write_files(
        write_images(tmp_path / "in", "a.jpg", "b.jpg"), {n: t.encode("gbk") for n, t in texts.items()}
    )
    assert column(converted("in", keep="all")[""], "text") == list(texts.values())


def test_a_parquet_dataset_keeps_its_parts_and_the_numbers_of_its_classes(tmp_path):
    features = {"label": class_label("dog", "cat", "owl")}
    for name, labels in {
        "train-00000-of-00002": [1],
        "train-00001-of-00002": [0],
        "test-00000-of-00001": [-1],
    }.items():
        write_parquet(f"in/data/{name}.parquet", features, image=[jpeg(labels[0] + 1)], label=labels, n=[0.5])
    write_files(tmp_path, {"in/README.md": "Pets"})
    parts = converted("in")
    assert {part: column(rows, "label") for part, rows in parts.items()} == {"train": [1, 0], "test": [-1]}
    assert parts["train"][0] == {"image": jpeg(2), "label": 1, "file_name": "0.jpg", "n": 0.5}
    assert metadata_of("a_test.mr")["classes"] == ["dog", "cat", "owl"]
    pixels = converted("in/data/train-*", schema="images-pixels", resize="4x2")[""]
    assert (np.shape(pixels[0]["image"]), list(pixels[0])) == (
        (2, 4, 3),
        list(mrtool.schemas()["images-pixels"]["schema"]),
    )


def test_recorded_classes_are_renumbered_by_their_names():
    write_parquet("a.parquet", {"label": class_label("1", "0", "owl")}, image=[jpeg(), jpeg(1)], label=[0, 1])
    assert column(converted("a.parquet")[""], "label") == [0, 1]
    assert column(converted("a.parquet", classes="owl,0,1")[""], "label") == [2, 1]
    assert list(converted("a.parquet", layout="flat")[""][0]) == ["image", "file_name"]
    with pytest.raises(mrtool.UsageError, match="--keep names the column text"):
        converted("a.parquet", keep="text")


def test_files_that_number_their_classes_differently_are_refused():
    for name, names in (("a", "xy"), ("b", "yx")):
        write_parquet(f"{name}.parquet", {"label": class_label(*names)}, image=[jpeg()], label=[0])
    with pytest.raises(mrtool.DataError, match="numbers the classes of label as y, x"):
        converted("a.parquet", "b.parquet")


def test_a_bad_record_takes_no_other_rows_values(cli):
    images = [jpeg(0), jpeg(1)[:-300], None, jpeg(3), jpeg(4)]
    write_parquet("a.parquet", image=images, text=["a", "b", "c", None, "e"])
    error = cli("convert", "images", "a.parquet", "-o", "a.mr", code=1).err
    assert "a.parquet, row 1: the image is cut short." in error
    assert (
        cli("convert", "images", "a.parquet", "-o", "a.mr", "--on-error", "skip", "--json").json["skipped"]
        == 3
    )
    assert [(row["image"], row["text"]) for row in rows_in("a.mr")] == [(jpeg(0), "a"), (jpeg(4), "e")]


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_a_folder_of_shards_has_parts(cli, suffix):
    samples = [(f"s{n}", {"jpg": jpeg(n), "cls": n}) for n in range(3)]
    for name, sample in zip(("train-000000", "train-000001", "val-000000"), samples):
        write_tar(f"in/{name}.{suffix}", sample)
    assert {part: column(rows, "label") for part, rows in converted("in").items()} == {
        "train": [0, 1],
        "val": [2],
    }
    write_tar(
        "b.tar", *samples, ("t", {"cls": 1}), ("u", {"jpg": jpeg()}), ("v", {"jpg": jpeg(), "json": "{"})
    )
    error = cli("convert", "images", "b.tar", "-o", "b.mr", "--on-error", "skip").err
    assert all(reason in error for reason in ("t.*: the sample has no image", "it has no label", "v.json"))


def test_a_second_image_is_checked_and_resized_like_the_first(cli, tmp_path):
    files = {"a.txt": "0.jpg\t1.jpg\tx\n2.jpg\tcut.jpg\ty\n", "cut.jpg": jpeg()[:-300]}
    write_files(write_images(tmp_path, *NAMES), files)
    given = "convert", "images", "a.txt", "-o", "a.mr", "--keep", "all", "--resize", 24
    assert "its image_2 is bad: the image is cut short" in cli(*given, code=1).err
    cli(*given, "--on-error", "skip")
    (row,) = rows_in("a.mr")
    assert (Image.open(io.BytesIO(row["image_2"])).size, row["text"]) == ((32, 24), "x")


def test_a_second_image_that_may_be_a_mask_stops_the_run(follow):
    mask = mask_png([[0, 1]], [0, 0, 0, 128, 0, 0])
    write_parquet("a.parquet", image=[jpeg()], annotation=[mask])
    (as_masks,), (as_files,) = follow("convert", "images", "a.parquet", "-o", "a.mr")
    assert pixels_of(as_masks["label"])[0, ::32, 0].tolist() == [0, 1]
    assert (as_masks["data"], as_files["annotation"]) == (jpeg(), mask)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "path,tags\n0.jpg,sky cat\n1.jpg,\n2.jpg,dog\n"),
        ("a.csv", 'path,labels,n\n0.jpg,"sky, cat",1\n1.jpg,,2\n2.jpg,dog,3\n'),
        ("a.csv", "path,tags\n0.jpg,\"['sky', 'cat']\"\n1.jpg,[]\n2.jpg,['dog']\n"),
        ("a.csv", "filename, cat, dog, sky\n0.jpg, 1, 0, 1\n1.jpg, 0, 0, 0\n2.jpg, 0, 1, 0\n"),
        ("a.txt", "0.jpg sky|cat\n1.jpg\n2.jpg dog\n"),
        ("a.txt", "0.jpg\t2 0\n1.jpg\t\n2.jpg\t1\n"),
        ("a.jsonl", jsonl(*({"path": n, "labels": v} for n, v in zip(NAMES, (["sky", "cat"], [], ["dog"]))))),
    ],
)
def test_several_labels_become_an_array_with_a_one_for_each(tmp_path, name, text):
    write_files(write_images(tmp_path, *NAMES), {name: text})
    assert column(converted(name, multi_label=True)[""], "label") == [[1, 0, 1], [0, 0, 0], [0, 1, 0]]
    assert metadata_of("a.mr")["classes"] == (list("012") if "\t" in text else ["cat", "dog", "sky"])
    rows = converted(name, multi_label=True, classes="cat,dog,sky,sea")[""]
    assert rows[0]["label"] == [1, 0, 1, 0]


def test_a_list_of_class_labels_keeps_its_names():
    features = {"tags": {"feature": class_label("z", "y", "x"), "_type": "List"}}
    write_parquet("a.parquet", features, image=[jpeg(), jpeg(1)], tags=[[0, 1], [1]])
    assert column(converted("a.parquet", multi_label=True)[""], "label") == [[1, 1, 0], [0, 1, 0]]
    assert metadata_of("a.mr")["classes"] == ["z", "y", "x"]
    assert column(converted("a.parquet", multi_label=True, classes="y,z")[""], "label") == [[1, 1], [1, 0]]


def test_marks_for_each_class_are_not_taken_for_labels(tmp_path):
    write_files(
        write_images(tmp_path, *NAMES), {"a.csv": 'path,label\n0.jpg,"[1, 0, 1]"\n1.jpg,"[0, 0, 1]"\n'}
    )
    rows = converted("a.csv", multi_label=True, classes="x,y,z")[""]
    assert column(rows, "label") == [[1, 0, 1], [0, 0, 1]]
    assert metadata_of("a.mr")["classes"] == ["x", "y", "z"]
    with pytest.raises(mrtool.DataError, match="for 3 classes"):
        converted("a.csv", multi_label=True, classes="x,y")


@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_an_exported_set_with_captions_converts_back(tmp_path, output):
    if output != "out":
        need_module("pyarrow")
    write_files(write_images(tmp_path, *NAMES), {"a.txt": "".join(map("{}\t{}\n".format, NAMES, TEXTS))})
    rows = converted("a.txt", keep="all")
    mrtool.export("a.mr", output)
    assert converted(output) == rows
