"""Text and names that are not UTF-8, and UTF-8 that looks as if it were not."""

import io
import tarfile
import zipfile

import pytest

from mrtool._util.text import decode
from mrtool.inputs.archives.detection import packed_files
from tests.support.files import snapshot, write_set
from tests.support.images import jpeg, labels_in, metadata_of, voc_xml, write_files, write_images
from tests.support.tables import read, save

ODD = ["éléphant\n", "Ġ Ġ\nĠĠ ĠĠ\nÃ ©\n", "-=-=-=-=-=-=-=-=-=-\n", "1,2\n", "😊😊\n" * 700]


def write_zip(path, files, encoding, system):
    """`zipfile` would mark the names as UTF-8, so they are put in afterwards."""
    names = {name: bytes([65 + number]) * len(name.encode(encoding)) for number, name in enumerate(files)}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(names[name].decode())
            info.create_system = system
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    data = path.read_bytes()
    for name, stand_in in names.items():
        data = data.replace(stand_in, name.encode(encoding))
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ODD, ids=range(len(ODD)))
def test_unicode_is_read_however_odd_it_looks(text, encoding):
    assert decode(text.encode(encoding)).text == text
    assert read(save("a.txt", text.encode(encoding))).texts == text.splitlines()


def test_two_words_of_gbk_are_read_and_named_in_a_note(caplog):
    assert decode("飞机\n汽车\n".encode("gbk"), origin="classes.txt").text == "飞机\n汽车\n"
    assert "Read classes.txt as GB18030, which gives '飞机'" in caplog.text


@pytest.mark.parametrize(
    ("names", "encoding", "system"),
    [(["猫", "dog"], "gbk", 0), (["猫", "狗"], "gbk", 3), (["行人"], "utf-8", 0), (["éléphant"], "utf-8", 3)],
)
def test_the_folders_of_a_zip_are_the_same_in_convert_and_relocate(cli, tmp_path, names, encoding, system):
    write_zip(tmp_path / "in.zip", {f"top/{name}/1.jpg": jpeg() for name in names}, encoding, system)
    note = cli("convert", "images", "in.zip", "-o", "a.mr").err
    assert [path for path, _ in labels_in("a.mr")] == sorted(f"{name}/1.jpg" for name in names)
    assert ("as GB18030, which gives '猫'" in note) == (encoding == "gbk")

    write_set(tmp_path / "data/a.mr")
    files = {f"{name}/{key}": data for name in names for key, data in snapshot(tmp_path / "data").items()}
    cli("relocate", write_zip(tmp_path / "sets.zip", files, encoding, system), "out/")
    assert sorted(path.parent.name for path in (tmp_path / "out").rglob("a.mr")) == sorted(names)


@pytest.mark.parametrize(
    "classes",
    [
        {"Fußgänger": "cp1252", "Auto": "cp1252"},
        {"猫": "gbk", "狗": "gbk"},
        {"狗": "gbk", "行人": "utf-8", "汽车": "utf-16"},
        {"éléphant": "utf-8"},
    ],
)
def test_the_classes_of_a_voc_set_keep_their_letters(cli, tmp_path, classes):
    for number, (name, encoding) in enumerate(classes.items()):
        xml = voc_xml(f"{number}.jpg", (name, (1, 2, 3, 4), 0)).encode(encoding)
        write_files(write_images(tmp_path / "in", f"{number}.jpg"), {f"{number}.xml": xml})
    note = cli("convert", "voc", "in", "-o", "a.mr").err
    assert metadata_of("a.mr")["classes"] == sorted(classes)
    assert note.count("Read annotations in") == (set(classes.values()) != {"utf-8"})


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_sparse_file_in_a_tar_gets_its_holes_back(tmp_path, mode):
    sparse = tarfile.TarInfo("holes")
    sparse.size, sparse.pax_headers = 4, {"GNU.sparse.size": "9", "GNU.sparse.map": "0,2,7,2"}
    with tarfile.open(tmp_path / "a.tar", mode, format=tarfile.PAX_FORMAT) as archive:
        archive.addfile(tarfile.TarInfo("empty"))
        archive.addfile(sparse, io.BytesIO(b"abcd"))
    assert [b"".join(file.chunks) for file in packed_files(tmp_path / "a.tar")] == [b"", b"ab\0\0\0\0\0cd"]
