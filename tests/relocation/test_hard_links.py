import io
import tarfile

import pytest

from mrtool.storage.archives import members
from tests.relocation.helpers import assert_sound
from tests.support.files import snapshot, write_set
from tests.support.images import jpeg, rows_in


def write_tar(path, *entries):
    """An entry is a name with content, or with the target of a hard link."""
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in entries:
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.LNKTYPE, content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


@pytest.mark.parametrize("archive", ["a.tar", "a.tar.gz"])
@pytest.mark.parametrize("first", ["first", ".hidden"])
def test_a_set_of_hard_links_is_a_set(cli, tmp_path, archive, first):
    write_set(tmp_path / "data/part", shards=2)
    files = snapshot(tmp_path / "data")
    originals = [(f"./{first}/{name}", data) for name, data in files.items()]
    write_tar(tmp_path / archive, *originals, *((f"second/{name}", f"{first}/{name}") for name in files))
    cli("relocate", archive, "out/")
    (shard,) = (path for path in (tmp_path / "out").rglob("part0") if path.parent.name != "first")
    assert snapshot(shard.parent) == files
    assert_sound(shard)


def test_a_hard_link_has_what_its_target_held_then_and_never_leads_outside(tmp_path):
    secret = tmp_path / "secret"
    secret.write_bytes(b"secret")
    entries = [("a", b"old"), ("b", "a"), ("a", b"new"), ("c", "b"), ("d", "a")]
    outside = [("e", str(secret)), ("f", "../secret"), ("g", "secret"), ("h", "h")]
    found = [(m.size, b"".join(m.chunks)) for m in members(write_tar(tmp_path / "a.tar", *entries, *outside))]
    assert found == [(3, b"old"), (3, b"old"), (3, b"new"), (3, b"old"), (3, b"new"), *[(0, b"")] * 4]


@pytest.mark.parametrize("archive", ["a.tar", "a.tar.gz"])
def test_hard_links_among_images(cli, tmp_path, archive):
    (tmp_path / "outside.jpg").write_bytes(jpeg(1))
    links = [("a/2.jpg", "a/1.jpg"), ("a/3.jpg", "./a/2.jpg"), ("a/4.jpg", str(tmp_path / "outside.jpg"))]
    write_tar(tmp_path / archive, ("./a/1.jpg", jpeg()), *links)
    assert "4.jpg: it is a link" in cli("convert", "images", archive, "-o", "a.mr", "--on-error", "skip").err
    assert [row["image"] for row in rows_in("a.mr")] == [jpeg()] * 3
