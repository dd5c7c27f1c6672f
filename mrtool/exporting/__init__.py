"""The way back out: the rows of a set as JSONL, Parquet or folders of images."""

from mrtool.exporting.api import ExportResult, export

__all__ = ["ExportResult", "export"]
