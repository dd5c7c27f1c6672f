"""Settings in a tokenizer's config that its `tokenizer.json` does not follow."""

from __future__ import annotations

import json
from collections.abc import Iterator

from mrtool.tokens.backends import Backend, Frame
from mrtool.tokens.files import TokenizerFiles


def contradictions(backend: Backend, files: TokenizerFiles) -> Iterator[str]:
    """The name of each. What the file does is told by trying it, since it has many ways to say the same."""
    config = files.config()
    yield from (f"{role} in special_tokens_map.json" for role in files.disputed_tokens())
    for token in files.extra_tokens():
        if backend.encode([token]).values.tolist() != [backend.id_of(token)]:
            yield f"the special token {token}"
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
        "split_special_tokens": False,
    }
    for key, is_done in does.items():
        if config.get(key) is (not is_done):
            yield f"{key}: {json.dumps(not is_done)}"
