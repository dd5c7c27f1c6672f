"""Zip and tar archives as trees. Nothing is unpacked under its own name."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mrtool.errors import DataError
from mrtool.inputs.archives.tar_files import CompressedTar, Tar, TarContents, tar_members
from mrtool.inputs.archives.zip_files import Zip, zip_members, zip_pieces
from mrtool.inputs.streams import Stream
from mrtool.inputs.trees import Folder, Tree
from mrtool.inputs.workspace import Workspace

_SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar")


class PackedFile(NamedTuple):
    key: str
    size: int
    chunks: Iterator[bytes]
    """They can be read only until the next file is taken."""
    start: int
    """Hard links share it with the file whose content they have."""


def has_archive_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def packed_files(path: Path) -> Iterator[PackedFile]:
    """Each file of an archive in turn, whatever its size or name. A link that is no hard link is empty."""
    stream = Stream(path)
    is_zip, contents = _is_zip(stream), TarContents(stream)
    for name, member in zip_members(path) if is_zip else tar_members(stream, whole=True):
        if member is not None:
            chunks = zip_pieces(path, name, member) if is_zip else contents.pieces(member)
            yield PackedFile(name, member.size, chunks, member.start)


def _is_zip(stream: Stream) -> bool:
    return stream.head.startswith((b"PK\3\4", b"PK\5\6")) and not stream.compression


def open_tree(path: Path, workspace: Workspace) -> Tree | None:
    """The folder or archive at `path`, told by content. None for any other file."""
    if tree := _tree_at(path, workspace):
        tree.exclusion = workspace.exclusion
    return tree


def _tree_at(path: Path, workspace: Workspace) -> Tree | None:
    if path.is_dir():
        return Folder(path)
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise DataError(f"{path} is a pipe or a device, which cannot be read twice. Save it as a file.")
    workspace.watch([path])
    stream = Stream(path)
    if _is_zip(stream):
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
