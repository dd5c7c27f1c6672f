"""`tokenizer.json` and BERT's `vocab.txt`, through the library `tokenizers`, 0.2x or 1.x."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import listed
from mrtool._util.files import read_small_text
from mrtool.errors import DataError, require
from mrtool.model.ragged import Array, Ragged, offsets_of
from mrtool.tokens.backends import FRAME_PROBES, Frame, ragged_ids
from mrtool.tokens.files import BERT_TOKENS, MAX_FILE_BYTES

# The number of threads holds for the whole process, so a program that uses the library itself keeps its own.
_IS_SHARED = "tokenizers" in sys.modules
# Beginnings and ends that a tokenizer might treat differently next to a special token.
_PROBES = ("A b", "a", " a ", "  1\n", "\n\nb.", "\u0301e\t", "中文。", "'s 23", "4", " ", "z")


class HuggingFace:
    def __init__(self, tokenizer: Any) -> None:
        padding = tokenizer.padding
        pad_id = padding and (padding["pad_id"] if isinstance(padding, dict) else padding.pad_id)
        self.declared_ids: Mapping[str, int] = {} if padding is None else {"pad": pad_id}
        self._is_compiled = hasattr(tokenizer, "compile")
        # A saved tokenizer may carry the padding and truncation of its last use.
        if self._is_compiled:
            tokenizer.padding = tokenizer.truncation = None
            self._tokenizer = tokenizer.compile()
            self._added = self._tokenizer.added_tokens
            _obey_thread_limit()
        else:
            tokenizer.no_padding()
            tokenizer.no_truncation()
            self._tokenizer = tokenizer
            self._added = tokenizer.get_added_tokens_decoder()
        self.markers: Mapping[str, int] = {t.content: id_ for id_, t in self._added.items() if t.special}

    @classmethod
    def from_json(cls, path: Path, added: Mapping[str, int]) -> HuggingFace:
        """`added` are the special tokens of the config, which the file may lack."""
        library = require("tokenizers", "text")
        text = read_small_text(path, MAX_FILE_BYTES)
        try:
            tokenizer = library.Tokenizer.from_str(text)
            loaded = cls(tokenizer)
            if missing := [token for token in added if loaded.id_of(token) is None]:
                tokenizer.add_special_tokens(sorted(missing, key=added.__getitem__))
                loaded = cls(tokenizer)
        # Before 1.0 the library raises a bare Exception.
        except Exception as error:
            raise DataError(
                f"{path} is not a tokenizer.json that tokenizers {library.__version__} reads ({error}). "
                "Give the model's tokenizer.json or its folder."
            ) from None
        if wrong := [token for token in missing if loaded.id_of(token) != added[token]]:
            raise DataError(f"{path} and the config beside it disagree on {listed(wrong)}. Get both again.")
        return loaded

    @classmethod
    def from_vocab(cls, path: Path, normalizer: Mapping[str, bool | None]) -> HuggingFace:
        """BERT's tokenizer. `normalizer` says whether to lower-case, strip accents and split Chinese."""
        vocab = {token: id_ for id_, token in enumerate(read_vocab(path))}
        if missing := [token for token in ("[UNK]", "[CLS]", "[SEP]") if token not in vocab]:
            raise DataError(f"{path} is not a BERT vocab.txt: no line of it is {missing[0]}.")
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        special = [token for token in BERT_TOKENS.values() if token in vocab]
        # The file format is the same in all versions of the library, which its classes are not.
        document = {
            "version": "1.0",
            "added_tokens": [{"id": vocab[t], "content": t, "special": True, **flags} for t in special],
            "normalizer": {"type": "BertNormalizer", "clean_text": True, **normalizer},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "model": {
                "type": "WordPiece",
                "vocab": vocab,
                "unk_token": "[UNK]",
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100,
            },
            "post_processor": {
                "type": "BertProcessing",
                "cls": ["[CLS]", vocab["[CLS]"]],
                "sep": ["[SEP]", vocab["[SEP]"]],
            },
            "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        }
        loaded = cls(require("tokenizers", "text").Tokenizer.from_str(json.dumps(document)))
        loaded.declared_ids = {"pad": vocab["[PAD]"]} if "[PAD]" in vocab else {}
        return loaded

    @cached_property
    def size(self) -> int:
        return int(max(self._tokenizer.get_vocab().values(), default=-1)) + 1

    @cached_property
    def byte_counts(self) -> Array | None:
        """A byte-level vocabulary spells each byte as one character, such as Ġ for a space."""
        if self._encode_each(["a", " ", "\n"]).values.tolist() != list(map(self.id_of, "aĠĊ")):
            return None
        sizes = {id_: len(token) for token, id_ in self._tokenizer.get_vocab().items()}
        sizes.update((id_, len(token.content.encode())) for id_, token in self._added.items())
        counts = np.zeros(max(sizes) + 1, np.int64)
        counts[list(sizes)] = list(sizes.values())
        return counts

    def frame(self, pair: bool) -> Frame | None:
        framed = self._tokenizer.encode(*self._arguments(FRAME_PROBES[0], FRAME_PROBES[1] if pair else None))
        return Frame.around(self._encode_each(FRAME_PROBES[: 1 + pair]), framed.ids, framed.type_ids)

    def id_of(self, token: str) -> int | None:
        id_: int | None = self._tokenizer.token_to_id(token)
        return id_

    def encode(self, texts: Sequence[str]) -> Ragged:
        if len(texts) > 1:
            for separator, id_ in self._separators.items():
                joined = separator.join(texts)
                is_unused = joined.count(separator) == len(texts) - 1
                if is_unused and (rows := self._encode_joined(joined, len(texts), id_)):
                    return rows
        return self._encode_each(texts)

    encode_chat = encode

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=False))

    def _arguments(self, first: str, second: str | None) -> tuple[object, ...]:
        if second is None:
            return (first,)
        return ((first, second),) if self._is_compiled else (first, second)

    @cached_property
    def _separators(self) -> dict[str, int]:
        """Special tokens that texts can be joined by, for one call, with no effect on their ids.

        For short texts that is several times faster than an `Encoding` each. Before 1.0 it gains nothing.
        """
        markers = list(self.markers.items()) if self._is_compiled else []
        expected = self._encode_each(_PROBES).to_bytes()
        # Chat templates write the first few, so the last is tried too.
        return {
            token: id_
            for token, id_ in (*markers[:2], *markers[-1:])
            if (rows := self._encode_joined(token.join(_PROBES), len(_PROBES), id_))
            and rows.to_bytes() == expected
        }

    def _encode_joined(self, joined: str, count: int, separator_id: int) -> Ragged | None:
        """The ids of `count` texts, or None if one of them gives the separator's id itself."""
        ids = self._encode_each([joined]).values
        is_separator = ids == separator_id
        places = np.flatnonzero(is_separator)
        if len(places) != count - 1:
            return None
        ends = np.append(places, len(ids)) - np.arange(count)
        return Ragged(ids[~is_separator], np.append(0, ends))

    def _encode_each(self, texts: Sequence[str]) -> Ragged:
        encode = getattr(self._tokenizer, "encode_batch_fast", self._tokenizer.encode_batch)
        try:
            encodings = encode(texts, add_special_tokens=False)
        except TypeError:
            # The library reports a lone surrogate as a wrong type.
            "".join(texts).encode()
            raise
        if len(encodings) == 1 and hasattr(encodings[0], "ids_dlpack") and hasattr(np, "from_dlpack"):
            ids = np.from_dlpack(encodings[0].ids_dlpack).astype(np.int32)
            return Ragged(ids, offsets_of([len(ids)]))
        return ragged_ids(encoding.ids for encoding in encodings)


def read_vocab(path: Path) -> list[str]:
    """A token a line. Only a line feed ends one: BERT's Chinese vocabulary has U+2028 as a token."""
    return read_small_text(path).removesuffix("\n").split("\n")


def _obey_thread_limit() -> None:
    """Since 1.0 the library ignores the variable by which workers are kept to one thread."""
    limit = os.environ.get("RAYON_NUM_THREADS", "")
    if not _IS_SHARED and limit.isdecimal() and int(limit):
        require("tokenizers", "text").set_max_threads(int(limit))
