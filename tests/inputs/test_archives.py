import tarfile
import zipfile

import pytest

from mrtool._util.work_table import WorkTable
from mrtool.errors import DataError
from tests.support.images import jpeg, labels_in, pack, rows_in, write_files, write_images

NAMES = ("cat/1.jpg", "cat/old/2.jpg", "dog/1.jpg", "猫/照片.jpg")


@pytest.mark.parametrize(
    ("suffix", "prefix"),
    [(".zip", ""), (".zip", "photos/"), (".tar", "./"), (".tar.gz", "photos/"), (".tar.xz", "")],
)
def test_an_archive_gives_the_rows_of_its_folder(cli, tmp_path, suffix, prefix):
    folder = write_images(tmp_path / "in", *NAMES, "__MACOSX/cat/._1.jpg")
    pack(folder, tmp_path / f"in{suffix}", prefix).rename(tmp_path / "download")
    cli("convert", "images", "in", "-o", "out/folder.mr")
    cli("convert", "images", "download", "-o", "out/a.mr")
    assert rows_in("out/a.mr") == rows_in("out/folder.mr")
    assert len(list((tmp_path / "out").iterdir())) == 4


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_zip_names_that_are_not_marked_as_utf8(cli, tmp_path, encoding):
    # In GBK the second byte of this character is a backslash.
    name = "猫\\淺.jpg".encode(encoding)
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("x" * len(name), jpeg())
        archive.writestr("dog/1.jpg", jpeg())
    write_files(tmp_path, {"in.zip": (tmp_path / "in.zip").read_bytes().replace(b"x" * len(name), name)})
    cli("convert", "images", "in.zip", "-o", "a.mr")
    assert labels_in("a.mr") == [("dog/1.jpg", 0), ("猫/淺.jpg", 1)]


def test_tar_with_gbk_names_and_links(cli, tmp_path):
    folder = write_images(tmp_path / "in", "1.jpg")
    with tarfile.open(tmp_path / "in.tgz", "w:gz", format=tarfile.GNU_FORMAT, encoding="gbk") as archive:
        archive.add(folder / "1.jpg", "猫/照片.jpg")
        for name, kind in [("dog/hard.jpg", tarfile.LNKTYPE), ("dog/soft.jpg", tarfile.SYMTYPE)]:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = kind, "猫/照片.jpg"
            archive.addfile(link)
    result = cli("convert", "images", "in.tgz", "-o", "a.mr", "--on-error", "skip")
    assert "soft.jpg: it is a link" in result.err
    assert [(row["file_name"], row["image"]) for row in rows_in("a.mr")] == [
        ("dog/hard.jpg", jpeg()),
        ("猫/照片.jpg", jpeg()),
    ]


def test_a_link_that_replaces_a_file_does_not_give_the_old_content(cli, tmp_path):
    folder = write_images(tmp_path / "in", "1.jpg")
    with tarfile.open(tmp_path / "in.tar", "w") as archive:
        archive.add(folder / "1.jpg", "1.jpg")
        link = tarfile.TarInfo("1.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, "2.jpg"
        archive.addfile(link)
    assert "1.jpg: it is a link" in cli("convert", "images", "in.tar", "-o", "a.mr", code=1).err


def test_a_list_may_name_the_files_of_a_compressed_tar_in_any_order_and_twice(cli, tmp_path):
    pack(write_images(tmp_path / "in", "0.jpg", "1.jpg", "2.jpg"), tmp_path / "in.tar.gz")
    seeds = [2, 0, 2, 1, 0, 2]
    write_files(tmp_path, {"list.txt": "".join(f"{seed}.jpg {seed}\n" for seed in seeds)})
    cli("convert", "images", "list.txt", "--root", "in.tar.gz", "-o", "a.mr")
    assert [row["image"] for row in rows_in("a.mr")] == list(map(jpeg, seeds))


def test_no_stored_name_leads_outside(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for name in ("/cat/1.jpg", "dog/1.jpg", "dog/../../2.jpg"):
            archive.writestr(name, jpeg())
    assert "hidden (1)" in cli("convert", "images", "in.zip", "-o", "a.mr").out
    assert labels_in("a.mr") == [("cat/1.jpg", 0), ("dog/1.jpg", 1)]


@pytest.mark.parametrize(("suffix", "keep"), [(".zip", -30), (".tar", 2000), (".tar", 3584), (".tar.gz", -4)])
def test_an_archive_that_is_cut_short_is_refused_whole(cli, tmp_path, suffix, keep):
    path = pack(write_images(tmp_path / "in", *NAMES), tmp_path / f"in{suffix}")
    path.write_bytes(path.read_bytes()[:keep])
    assert "cut short" in cli("convert", "images", path, "-o", "a.mr", "--on-error", "skip", code=1).err


def test_a_damaged_member_of_a_zip_is_named(cli, tmp_path):
    path = pack(write_images(tmp_path / "in", *NAMES[:3]), tmp_path / "in.zip")
    data = path.read_bytes()
    path.write_bytes(data[:900] + b"damage" + data[906:])
    error = cli("convert", "images", "in.zip", "-o", "a.mr", "--check", "none", code=1).err
    assert "in.zip/dog/1.jpg: it is damaged inside the archive" in error


def test_several_archives_are_joined(cli, tmp_path):
    for number, names in enumerate([("dog/1.jpg", "owl/1.jpg"), ("cat/1.jpg", "dog/2.jpg")]):
        pack(write_images(tmp_path / str(number), *names), tmp_path / f"{number}.zip")
    cli("convert", "images", "0.zip", "1.zip", "-o", "a.mr")
    assert [label for _, label in labels_in("a.mr")] == [1, 2, 0, 1]


def test_a_file_that_a_later_one_replaces_is_reported(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for seed, name in enumerate(["cat/1.jpg", "dog/1.jpg", "./dog/1.jpg"]):
            archive.writestr(name, jpeg(seed))
    note = cli("convert", "images", "in.zip", "-o", "a.mr").err
    assert "Left out 1 file of in.zip, since a later one has the same name: dog/1.jpg" in note
    assert [row["image"] for row in rows_in("a.mr")] == [jpeg(0), jpeg(2)]


def test_the_only_folder_of_an_archive_can_be_a_class(cli, tmp_path):
    pack(write_images(tmp_path / "in", "dog/1.jpg"), tmp_path / "in.zip")
    command = ["convert", "images", "in.zip", "--classes", "cat,dog", "-o"]
    assert "add --layout classes" in cli(*command, "a.mr").err
    cli(*command, "b.mr", "--layout", "classes")
    assert labels_in("b.mr") == [("dog/1.jpg", 1)]


def test_a_full_temporary_folder_is_named():
    table = WorkTable("CREATE TABLE names (name); PRAGMA max_page_count = 2")
    with pytest.raises(DataError, match=r"disk is full.*TMPDIR"):
        table.change("INSERT INTO names VALUES (?)", bytes(1 << 20))
