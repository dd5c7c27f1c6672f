"""Settings in a tokenizer's config that its `tokenizer.json` does not follow."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from mrtool.tokens.backends import Backend, Frame


def contradictions(backend: Backend, config: Mapping[str, Any], name: str) -> Iterator[str]:
    """A note for each. What the file does is told by trying it, since it has many ways to say the same."""
    a, capital, e, accented, joined, spaced = (
        row.tolist() for row in backend.encode(["a", "A", "e", "é", "中文", "中 文"])
    )
    frame = backend.frame(pair=False) or Frame()
    does = {
        "do_lower_case": a == capital,
        "strip_accents": e == accented,
        "tokenize_chinese_chars": joined == spaced,
        "add_prefix_space": bool({backend.id_of(token) for token in ("Ġa", "Ġ", "▁a", "▁")} & set(a[:1])),
        "add_bos_token": bool(frame.before),
        "add_eos_token": bool(frame.after),
    }
    for key, is_done in does.items():
        if config.get(key) is (not is_done):
            yield (
                f"The config of {name} sets {key} to {json.dumps(not is_done)}, but its tokenizer.json does "
                "the opposite. These ids follow tokenizer.json; transformers may follow the config. To get "
                "its ids, give a folder that its save_pretrained wrote."
            )
