"""mrtool reads a zip's table of contents itself, so it is compared with `zipfile`."""

import io
import zipfile

import pytest

from mrtool.errors import DataError
from mrtool.inputs.archives.detection import packed_files
from mrtool.inputs.archives.zip_files import Zip
from mrtool.inputs.trees import content_of, walk

FILES = {"a/empty": b"", "a/b/long": bytes(range(256)) * 9, "猫/照片": b"short", "top": b"x" * 99}
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


class Pipe(io.BytesIO):
    """Makes `zipfile` put the sizes after the data."""

    def seek(self, *_):
        raise OSError


def zipped(files=FILES, comment=b"", file_type=io.BytesIO):
    file = file_type()
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment
        archive.writestr("hollow/", b"")
        for (name, content), method in zip(files.items(), METHODS):
            info = zipfile.ZipInfo(name)
            info.comment, info.extra = b"PK\1\2", b"UT\5\0\1time"
            archive.writestr(info, content, method)
    return file.getvalue()


def ours(path):
    tree = Zip(path)
    return {
        top + name: content_of(tree, top + name) for top, listing in walk(tree, "") for name in listing.files
    }


def theirs(path):
    with zipfile.ZipFile(path) as archive:
        return {info.filename: archive.read(info) for info in archive.infolist() if not info.is_dir()}


@pytest.mark.parametrize("limit", [zipfile.ZIP64_LIMIT, 100, 0], ids=["plain", "some zip64", "all zip64"])
@pytest.mark.parametrize("file_type", [io.BytesIO, Pipe])
@pytest.mark.parametrize(
    ("before", "comment", "after"),
    [(b"", b"", b""), (b"PK\3\4 a stub", b"note", bytes(50)), (b"", b"c" * 65535, b"")],
    ids=["bare", "wrapped", "longest comment"],
)
def test_files_equal_those_of_zipfile(tmp_path, monkeypatch, limit, file_type, before, comment, after):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    path = tmp_path / "a.zip"
    path.write_bytes(before + zipped(FILES, comment, file_type) + after)
    assert ours(path) == theirs(path) == FILES
    assert {file.key: b"".join(file.chunks) for file in packed_files(path)} == FILES
    assert Zip(path).listing("").folders == ["a", "hollow", "猫"]


def test_a_count_of_entries_that_wrapped_around_is_no_damage(tmp_path):
    data = zipped()
    (tmp_path / "a.zip").write_bytes(data[:-14] + b"\1\0\1\0" + data[-10:])
    assert ours(tmp_path / "a.zip") == theirs(tmp_path / "a.zip") == FILES


def test_a_zip_with_no_file(tmp_path):
    zipfile.ZipFile(tmp_path / "a.zip", "w").close()
    assert ours(tmp_path / "a.zip") == {}


@pytest.mark.parametrize("limit", [zipfile.ZIP64_LIMIT, 0], ids=["plain", "zip64"])
def test_damage_to_the_table_loses_no_file_silently(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    files = {"a/one": b"1" * 50, "a/two": b"2" * 50, "three": b"3" * 50}
    data, path, wrong = zipped(files), tmp_path / "a.zip", []
    # No checksum covers the names.
    in_names = {data.rindex(name.encode()) + at for name in files for at in range(len(name))}
    for place in sorted(set(range(data.index(b"PK\1\2"), len(data))) - in_names):
        for value in (0, 0xFF, data[place] ^ 0x40):
            path.write_bytes(data[:place] + bytes([value]) + data[place + 1 :])
            try:
                found = ours(path)
            except DataError:
                continue
            if sorted(filter(None, found.values())) != sorted(files.values()):
                wrong.append((place, value))
    assert wrong == []


def test_a_password_is_pointed_out(tmp_path):
    data = bytearray(zipped())
    data[data.index(b"PK\1\2") + 8] |= 1
    (tmp_path / "a.zip").write_bytes(data)
    with pytest.raises(DataError, match="has a password"):
        Zip(tmp_path / "a.zip")
