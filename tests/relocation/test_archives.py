import io
import shutil
import tarfile
import zipfile

import pytest

from mrtool.relocation.api import fetch, relocate
from mrtool.storage.base import StorageError
from tests.relocation.helpers import OTHER_ROWS, assert_sound, flip, visible, write_blobs, write_other
from tests.support.corpus import copy_case, unordered
from tests.support.files import snapshot, write_set
from tests.support.judge import mindspore_rows

KINDS = ["zip", "tar.gz", "tar"]


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)


@pytest.fixture
def files(tmp_path):
    write_set(tmp_path / "data/训练.mr", shards=2)
    return snapshot(tmp_path / "data")


@pytest.mark.parametrize("kind", KINDS)
def test_there_and_back(cli, tmp_path, files, kind):
    archive = tmp_path / f"train.{kind}"
    cli("relocate", "data/训练.mr", archive, "--dry-run")
    assert not archive.exists()
    cli("relocate", "data/训练.mr", archive)
    shutil.unpack_archive(archive, tmp_path / "by-python", **({} if kind == "zip" else data_filter()))
    assert snapshot(tmp_path / "by-python") == files
    assert cli("relocate", "data", archive).out.startswith("Nothing to do")

    cli("relocate", archive, "back", "--dry-run")
    assert not (tmp_path / "back").exists()
    cli("relocate", archive, "back")
    assert snapshot(tmp_path / "back") == files
    cli("relocate", archive, "renamed/new.mr", "--move")
    assert_sound(tmp_path / "renamed/new.mr0")
    assert not archive.exists()


def data_filter():
    return {"filter": "data"} if hasattr(tarfile, "data_filter") else {}


def test_a_zip_marks_its_names_as_utf8_and_compresses_only_where_that_pays(tmp_path):
    write_blobs(tmp_path / "data/图.mr", 20, 50_000)
    relocate(tmp_path / "data", tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        found = [(i.filename, i.flag_bits & 0x800, i.compress_type) for i in archive.infolist()]
    assert found == [("图.mr", 0x800, zipfile.ZIP_STORED), ("图.mr.db", 0x800, zipfile.ZIP_DEFLATED)]


@pytest.mark.parametrize("name", ["renamed-set", "index-missing"])
def test_a_set_is_mended_on_its_way_in_and_out(cli, tmp_path, name):
    case = copy_case(name, tmp_path / "data")
    write_zip(tmp_path / "by-hand.zip", snapshot(tmp_path / "data"))
    cli("relocate", case.path, "ours.zip")
    shutil.unpack_archive(tmp_path / "ours.zip", tmp_path / "in")
    cli("relocate", "by-hand.zip", "out")
    for folder in ("in", "out"):
        assert unordered(mindspore_rows(tmp_path / folder / case.path.name)) == unordered(case.rows)


def test_a_set_with_wrong_values_is_not_packed(cli, tmp_path):
    case = copy_case("interleaved-fixed-shape", tmp_path / "data")
    assert "mrtool repair" in cli("relocate", case.path, "a.zip", code=1).err
    assert not (tmp_path / "a.zip").exists()


def test_an_archive_is_replaced_only_on_request_and_never_by_itself(cli, tmp_path, files):
    write_other(tmp_path / "other.mr")
    cli("relocate", "other.mr", "a.zip")
    assert "--overwrite" in cli("relocate", "data", "a.zip", code=1).err
    cli("relocate", "data", "a.zip", "--overwrite")
    assert "replace the source" in cli("relocate", "a.zip", "./a.zip", "--move", code=1).err
    cli("relocate", "a.zip", "b.tgz", "--move")
    assert not (tmp_path / "a.zip").exists()
    assert_sound(fetch(tmp_path / "b.tgz", tmp_path / "cache")[0])

    cli("relocate", "other.mr", "b.tgz", "--overwrite")
    assert_sound(fetch(tmp_path / "b.tgz", tmp_path / "cache")[0], OTHER_ROWS)


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_cut_anywhere_is_an_error(tmp_path, files, kind):
    archive = tmp_path / f"a.{kind}"
    relocate(tmp_path / "data", archive)
    whole = archive.read_bytes()
    # A plain tar is whole once two blocks of zeros follow its last file.
    end = len(whole) - (tarfile.RECORDSIZE - 2 * tarfile.BLOCKSIZE if kind == "tar" else 0)
    step = 2048 if kind == "tar" else end // 30
    for size in {*range(0, end, step), end - 1, end - 8, end - 512, end - 1024}:
        archive.write_bytes(whole[: max(size, 0)])
        with pytest.raises(StorageError, match="cut short"):
            relocate(archive, tmp_path / "out")
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", KINDS)
def test_a_flipped_byte_is_an_error(cli, tmp_path, kind):
    write_blobs(tmp_path / "a.mr", 20, 50_000)
    cli("relocate", "a.mr", f"a.{kind}")
    flip(tmp_path / f"a.{kind}", 500_000)
    cli("relocate", f"a.{kind}", "out", code=1)
    assert not (tmp_path / "out").exists()


def test_a_zip_from_chinese_windows(cli, tmp_path, files):
    write_zip(
        tmp_path / "a.zip", {"DIR_\\" + name.replace("训练", "NAME"): data for name, data in files.items()}
    )
    raw = (tmp_path / "a.zip").read_bytes().replace(b"NAME.mr", "训练.mr".encode("gbk"))
    (tmp_path / "a.zip").write_bytes(raw.replace(b"DIR_", "数据".encode("gbk")))
    cli("relocate", "a.zip", "out")
    assert snapshot(tmp_path / "out/数据") == files


def test_other_files_are_named_and_not_deleted(cli, tmp_path, files):
    write_zip(
        tmp_path / "a.zip", {**files, "README.md": "hello", "__MACOSX/._训练.mr0": "litter", "empty/": ""}
    )
    assert "Leave out --move" in cli("relocate", "a.zip", "out", "--move", code=2).err
    assert "1 file of no set (README.md)" in cli("relocate", "a.zip", "out").err
    assert visible(tmp_path / "out") == files


@pytest.mark.parametrize("name", ["../a.mr", "/a.mr", "x/../../a.mr", "..\\a.mr", "C:\\a.mr"])
def test_no_name_leads_outside(cli, tmp_path, files, name):
    write_zip(tmp_path / "a.zip", {name: files["训练.mr0"]})
    before = snapshot(tmp_path)
    assert "leads outside" in cli("relocate", "a.zip", "out/in", code=1).err
    assert snapshot(tmp_path) == before


def test_links_in_a_tar_are_not_made(cli, tmp_path, files):
    (tmp_path / "elsewhere").mkdir()
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("./sub")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "elsewhere")
        archive.addfile(link)
        for name, data in files.items():
            info = tarfile.TarInfo(f"./sub/{name}")
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    cli("relocate", "a.tar", "out")
    assert (snapshot(tmp_path / "elsewhere"), snapshot(tmp_path / "out/sub")) == ({}, files)


@pytest.mark.parametrize(("other", "destination"), [("README.md", "b.tgz"), (".notes/todo", "out")])
def test_no_move_deletes_other_files_with_an_archive(cli, tmp_path, files, other, destination):
    write_zip(tmp_path / "a.zip", {**files, other: "mine", "sub/.DS_Store": "litter"})
    before = snapshot(tmp_path)
    assert f"1 file of no set ({other})" in cli("relocate", "a.zip", destination, "--move", code=2).err
    assert snapshot(tmp_path) == before
