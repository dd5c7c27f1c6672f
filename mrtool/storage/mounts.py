"""Telling which folders may be a mounted bucket."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

_MOUNTS = Path("/proc/self/mountinfo")


def steps_in_mount(folder: Path) -> tuple[str, ...] | None:
    """The path from its mount point to a resolved folder, which need not exist; None if it is no bucket's."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not _may_be_bucket(nearest.stat().st_dev):
        return None
    top = next((path for path in (nearest, *nearest.parents) if os.path.ismount(path)), folder.anchor)
    return folder.relative_to(top).parts


def _may_be_bucket(device: int) -> bool:
    """s3fs, obsfs, rclone and their like all use FUSE."""
    try:
        lines = _MOUNTS.read_text("utf-8", "replace").splitlines()
    except OSError:
        # Only Linux names the kind of a mount, so elsewhere just the system's own disk is above doubt.
        return device != Path(tempfile.gettempdir()).stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    kinds = (line.partition(" - ")[2].split()[0] for line in lines if line.split()[2] == number)
    return any(kind.partition(".")[0] == "fuse" for kind in kinds)
