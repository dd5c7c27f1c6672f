"""A chat model's tokenizer for tests and benchmarks, made from GPT-2's vocabulary."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

TEMPLATE = """\
{% if messages[0].role != 'system' %}
<|im_start|>system
Answer the user's questions.<|im_end|>
{% endif %}
{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
"""


def write_chat_tokenizer(gpt2: Path, folder: Path, tokens: Iterable[str] = (), **settings: str) -> Path:
    """Adds ChatML's special tokens and `tokens`. Digits are split one by one, as many chat models do."""
    document = json.loads((gpt2 / "tokenizer.json").read_bytes())
    vocabulary, added = document["model"]["vocab"], document["added_tokens"]
    new = sorted({"<|im_start|>", "<|im_end|>", "<|user|>", *tokens} - set(vocabulary))
    special = {**added[0], "normalized": False}
    added += [{**special, "id": id_, "content": token} for id_, token in enumerate(new, len(vocabulary))]
    steps = [{"type": "Digits", "individual_digits": True}, document["pre_tokenizer"]]
    document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": "<|im_end|>",
        "chat_template": TEMPLATE,
        **settings,
    }
    (folder / "tokenizer.json").write_text(json.dumps(document), "utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps(config), "utf-8")
    return folder
