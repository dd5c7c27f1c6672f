"""A SentencePiece `.model`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from mrtool.errors import DataError, require
from mrtool.model.ragged import Ragged
from mrtool.tokens.backends import Frame, ragged_ids


class SentencePiece:
    byte_counts = None

    def __init__(self, path: Path) -> None:
        model = self._model = require("sentencepiece", "text").SentencePieceProcessor()
        try:
            model.LoadFromSerializedProto(path.read_bytes())
        except (RuntimeError, OSError, ValueError):
            raise DataError(
                f"{path} is not a SentencePiece model. Llama 3, Qwen and GLM-4 keep another format under "
                "such names; give their tokenizer.json."
            ) from None
        pieces = range(model.GetPieceSize())
        self.markers: Mapping[str, int] = {
            model.IdToPiece(id_): id_ for id_ in pieces if model.IsControl(id_) or model.IsUnknown(id_)
        }
        self.size = len(pieces)
        declared = {"bos": model.bos_id(), "eos": model.eos_id(), "pad": model.pad_id()}
        self.declared_ids: Mapping[str, int] = {role: id_ for role, id_ in declared.items() if id_ >= 0}
        longest_first = sorted(self.markers, key=len, reverse=True)
        self._marker = re.compile(f"({'|'.join(map(re.escape, longest_first))})")

    def frame(self, pair: bool) -> Frame:
        return Frame()

    def id_of(self, token: str) -> int | None:
        id_: int = self._model.PieceToId(token)
        return self.markers.get(token, None if self._model.IsUnknown(id_) else id_)

    def encode(self, texts: Sequence[str]) -> Ragged:
        return ragged_ids(self._model.Encode(list(map(str.encode, texts)), num_threads=1))

    def encode_chat(self, texts: Sequence[str]) -> Ragged:
        return ragged_ids(map(self._with_markers, texts))

    def decode(self, ids: Sequence[int]) -> str:
        names = {id_: token for token, id_ in self.markers.items()}
        return "".join(
            "".join(names[id_] for id_ in run) if is_marker else self._model.Decode(list(run))
            for is_marker, run in groupby(ids, names.__contains__)
        )

    def _with_markers(self, text: str) -> list[int]:
        ids: list[int] = []
        for place, part in enumerate(self._marker.split(text)):
            ids += [self.markers[part]] if place % 2 else self._model.Encode(part.encode())
        return ids
