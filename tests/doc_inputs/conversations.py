"""The inputs of docs/conversations.md."""

from tests.doc_inputs.text import prepare

__all__ = ["prepare"]
