"""Records from files as people save them, in stretches that any worker can read on its own."""

from mrtool.sources.reading.options import ReadOptions
from mrtool.sources.reading.reader import Reader
from mrtool.sources.reading.records import Records, Stretch

__all__ = ["ReadOptions", "Reader", "Records", "Stretch"]
