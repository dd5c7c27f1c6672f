"""Telling which folders may be a mounted bucket."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

_MOUNTS = Path("/proc/self/mountinfo")
_WINDOWS_DISKS = {"NTFS", "ReFS", "exFAT", "FAT32", "FAT"}


def steps_in_mount(folder: Path) -> tuple[str, ...] | None:
    """The path from its mount point to a resolved folder, which need not exist; None if it is no bucket's."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    top = next((path for path in (nearest, *nearest.parents) if os.path.ismount(path)), Path(folder.anchor))
    may_be_bucket = not _is_windows_disk(top) and _may_be_bucket(nearest.stat().st_dev)
    return folder.relative_to(top).parts if may_be_bucket else None


def _is_windows_disk(top: Path) -> bool:
    """Whether a drive has the file system of a plain disk. A mounted bucket names its own, like FUSE-rclone."""
    name = ""
    if sys.platform == "win32":
        import ctypes

        buffer = ctypes.create_unicode_buffer(64)
        root = str(top).rstrip("\\") + "\\"
        ctypes.windll.kernel32.GetVolumeInformationW(root, None, 0, None, None, None, buffer, len(buffer))
        name = buffer.value
    return name in _WINDOWS_DISKS


def _may_be_bucket(device: int) -> bool:
    """s3fs, obsfs, rclone and their like all use FUSE."""
    try:
        lines = _MOUNTS.read_text("utf-8", "replace").splitlines()
    except OSError:
        # Without that list, only the system's own disk is above doubt.
        return device != Path(tempfile.gettempdir()).stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    kinds = (line.partition(" - ")[2].split()[0] for line in lines if line.split()[2] == number)
    return any(kind.partition(".")[0] == "fuse" for kind in kinds)
