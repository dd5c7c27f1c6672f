"""The language of the pages: English, unless a browser asks the viewer for Chinese."""

from __future__ import annotations

from contextvars import ContextVar

is_chinese = ContextVar("is_chinese", default=False)


def worded(english: str, chinese: str) -> str:
    return chinese if is_chinese.get() else english


def row_name(number: int) -> str:
    return worded(f"row {number:,}", f"第 {number:,} 行")
