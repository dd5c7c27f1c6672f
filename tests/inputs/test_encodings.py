"""Text and names that are not UTF-8, and UTF-8 that looks as if it were not."""

import io
import tarfile
import zipfile

import pytest

from mrtool._util.text import decode
from mrtool.errors import DataError
from mrtool.inputs.archives.detection import packed_files
from tests.support.files import snapshot, write_set
from tests.support.images import jpeg, labels_in, metadata_of, voc_xml, write_files, write_images
from tests.support.tables import read, rows_in, save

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
    assert decode(text.encode(encoding)) == text
    assert read(save("a.txt", text.encode(encoding))).texts == text.splitlines()


def test_two_words_of_gbk_are_read_and_named_in_a_note(caplog):
    assert decode("飞机\n汽车\n".encode("gbk"), origin="classes.txt") == "飞机\n汽车\n"
    assert "classes.txt: read as GBK, which gives '飞机'" in caplog.text


@pytest.mark.parametrize(
    ("names", "encoding", "system"),
    [(["猫", "dog"], "gbk", 0), (["猫", "狗"], "gbk", 3), (["行人"], "utf-8", 0), (["éléphant"], "utf-8", 3)],
)
def test_the_folders_of_a_zip_are_the_same_in_convert_and_relocate(cli, tmp_path, names, encoding, system):
    write_zip(tmp_path / "in.zip", {f"top/{name}/1.jpg": jpeg() for name in names}, encoding, system)
    note = cli("convert", "images", "in.zip", "-o", "a.mr").err
    assert [path for path, _ in labels_in("a.mr")] == sorted(f"{name}/1.jpg" for name in names)
    assert any(f"as GBK, which gives '{name}'" in note for name in names) == (encoding == "gbk")

    write_set(tmp_path / "data/a.mr")
    files = {f"{name}/{key}": data for name in names for key, data in snapshot(tmp_path / "data").items()}
    cli("relocate", write_zip(tmp_path / "sets.zip", files, encoding, system), "out/")
    assert sorted(path.parent.name for path in (tmp_path / "out").rglob("a.mr")) == sorted(names)


@pytest.mark.parametrize(
    "classes",
    [
        {"猫": "gbk"},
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
    assert note.count("as GBK") == (set(classes.values()) != {"utf-8"})


def test_xml_may_declare_another_encoding(cli, tmp_path):
    xml = '<?xml version="1.0" encoding="ISO-8859-1"?>' + voc_xml("0.jpg", ("Fußgänger", (1, 2, 3, 4), 0))
    write_files(write_images(tmp_path / "in", "0.jpg"), {"0.xml": xml.encode("latin-1")})
    cli("convert", "voc", "in", "-o", "a.mr")
    assert metadata_of("a.mr")["classes"] == ["Fußgänger"]


def test_a_tar_may_mix_names_in_gbk_and_utf8(cli, tmp_path):
    with tarfile.open(tmp_path / "m.tar", "w", format=tarfile.GNU_FORMAT, encoding="latin-1") as archive:
        for number, encoding in enumerate(["gbk", "utf-8"]):
            for name in ("老虎", "狮子", "猫"):
                info = tarfile.TarInfo(f"{name}/{number}.jpg".encode(encoding).decode("latin-1"))
                info.size = len(jpeg())
                archive.addfile(info, io.BytesIO(jpeg()))
    cli("convert", "images", "m.tar", "-o", "a.mr")
    assert metadata_of("a.mr")["classes"] == ["狮子", "猫", "老虎"]


def test_tables_from_chinese_excel_are_read_with_one_note(cli):
    for name, text in [("a", "很好看"), ("b", "太难看了")]:
        save(f"in/{name}.csv", f"{name},标签\r\n1,{text}\r\n".replace(name, "编号").encode("gbk"))
    note = cli("convert", "table", "in", "-o", "a.mr").err
    assert [list(row.values()) for row in rows_in("a.mr")] == [[1, "很好看"], [1, "太难看了"]]
    assert note.count("as GBK, which gives '编号,标签'") == 1


def test_text_finds_columns_with_chinese_names(cli):
    save("a.csv", "文本,标签\r\n很好看,正面\r\n太难看了,负面\r\n".encode("gbk"))
    cli("convert", "text", "a.csv", "--schema", "bert-classify", "--tokenizer", "bytes", "-o", "a.mr")
    assert metadata_of("a.mr")["classes"] == ["正面", "负面"]


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize("ascii_lines", [0, 1, 2, 3, 100_000])
def test_a_long_file_shows_its_encoding_wherever_its_ascii_ends(encoding, ascii_lines, caplog):
    lines = ["ab c"] * ascii_lines + ["这部电影很好看。" * 10] * 4000
    found = read(save("a.txt", "\n".join(lines).encode(encoding)), size=150_000)
    assert (found.texts, found.rejects) == (lines, [])
    assert ("as GBK" in caplog.text + "".join(found.notes)) == (encoding == "gbk")


def save_names(words, encoding):
    lines = ["id,name", *(f"{number},{name}" for number, name in enumerate(words * 30))]
    save("a.csv", "\r\n".join(lines).encode(encoding))


@pytest.mark.parametrize(
    "words",
    [["abc"] * 40 + ["男"], ["IMG猫a.jpg", "25℃", "①±"], ["張偉", "陶喆", "abc"], ["abc"] * 40 + ["名昇"]],
)
def test_chinese_is_read_however_rare_or_odd_it_is(cli, words):
    save_names(words, "gbk")
    cli("convert", "table", "a.csv", "-o", "a.mr")
    assert [row["name"] for row in rows_in("a.mr")] == words * 30


@pytest.mark.parametrize(
    ("words", "encoding"),
    [(["Müller", "Köln", "García"], "cp1252"), (["Kraków", "Wrocław", "Będzin"], "cp1250")],
)
def test_western_text_that_is_valid_gbk_is_not_read_as_that(cli, words, encoding):
    save_names(words, encoding)
    assert ",".join(words).encode(encoding).decode("gbk") != ",".join(words)
    with pytest.raises(DataError, match="--encoding"):
        read("a.csv")
    cli("convert", "table", "a.csv", "-o", "a.mr", "--encoding", encoding)
    assert [row["name"] for row in rows_in("a.mr")] == words * 30


def test_symbols_and_accents_in_utf8_are_not_taken_for_gbk():
    lines = ["£5", "25°C", "è", "déjà"]
    assert read(save("a.txt", "\n".join(lines))).texts == lines


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_sparse_file_in_a_tar_gets_its_holes_back(tmp_path, mode):
    sparse = tarfile.TarInfo("holes")
    sparse.size, sparse.pax_headers = 4, {"GNU.sparse.size": "9", "GNU.sparse.map": "0,2,7,2"}
    with tarfile.open(tmp_path / "a.tar", mode, format=tarfile.PAX_FORMAT) as archive:
        archive.addfile(tarfile.TarInfo("empty"))
        archive.addfile(sparse, io.BytesIO(b"abcd"))
    assert [b"".join(file.chunks) for file in packed_files(tmp_path / "a.tar")] == [b"", b"ab\0\0\0\0\0cd"]
