"""Zip and tar archives as trees. Nothing is unpacked under its own name."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mrtool._util.display import MIB
from mrtool.errors import DataError
from mrtool.inputs.archives.contents import Archive
from mrtool.inputs.archives.tar_files import CompressedTar, Tar
from mrtool.inputs.archives.zip_files import Zip
from mrtool.inputs.streams import Stream
from mrtool.inputs.trees import MAX_FILE_BYTES, Folder, Tree, UnreadableError, content_of
from mrtool.inputs.workspace import Workspace


def open_tree(path: Path, workspace: Workspace) -> Tree | None:
    """The folder or archive at `path`, told by content. None for any other file."""
    if path.is_dir():
        return Folder(path)
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise DataError(f"{path} is a pipe or a device, which cannot be read twice. Save it as a file.")
    workspace.watch([path])
    stream = Stream(path)
    if stream.head.startswith((b"PK\3\4", b"PK\5\6")) and not stream.compression:
        return Zip(path)
    if stream.head[257:262] == b"ustar":
        return CompressedTar(stream, workspace.scratch_file) if stream.compression else Tar(stream)
    if stream.head.startswith((b"Rar!\x1a", b"7z\xbc\xaf")):
        raise DataError(f"{path} is a RAR or 7z archive. Unpack it, or pack it again as zip or tar.")
    return None


def require_tree(path: Path, workspace: Workspace) -> Tree:
    tree = open_tree(path, workspace)
    if tree is None:
        raise DataError(f"{path} is neither a folder nor a zip or tar archive. Give one of those.")
    return tree


def pieces_of(tree: Tree, name: str) -> Iterator[bytes]:
    """Like `content_of`, a little at a time. Use it up before asking the tree for another file."""
    try:
        if not 0 < (tree.size_of(name) or 0) <= MAX_FILE_BYTES:
            # It is empty, or this says what is wrong with it.
            yield content_of(tree, name)
        elif isinstance(tree, Archive):
            yield from tree.pieces(name)
        else:
            with (tree.path / name).open("rb") as file:
                yield from iter(partial(file.read, MIB), b"")
    except UnreadableError as error:
        raise DataError(f"{tree.path / name}: {error}.") from None
    except OSError as error:
        raise DataError(f"{tree.path / name}: it cannot be read ({error.strerror}).") from None
