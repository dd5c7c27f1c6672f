"""Every chat template that the `trl` wheel ships, run over conversations with tools and reasoning.

Each must keep all that is learned or say what it lost, and give the ids of `apply_chat_template`.
`make trainers` runs all of them and writes the table in docs/tested.md.
"""

import copy
import functools
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

from filelock import FileLock

from mrtool.model.chunks import Chunk
from mrtool.model.roles import IGNORED, LABELS
from mrtool.sources.text.chat.chats import Chats
from mrtool.sources.text.chat.conversations import ConversationForms
from mrtool.sources.text.chat.rendering import ENDS_ADDED, LOST_EARLIER, LOST_PROMPTS, LOST_TOOLS, UNTAGGED
from mrtool.tokens.tokenizer import Tokenizer
from scripts.chat_tokenizer import write_chat_tokenizer
from scripts.doc_blocks import replace_block, table
from tests.support import transformers
from tests.support.needs import PROJECT, need
from tests.support.text import GPT2, model

TRL_VERSION = "1.20.0"
OUTCOMES = KEPT, COUNTED, DROPPED, FAILED, UNCLEAR = (
    "All is kept",
    "Loss is counted",
    "Refused: drops an answer's part",
    "Refused by the template",
    "Refused: turn not found",
)
_SPECIAL = re.compile(r"<[|｜][^<>\s'\"{}+]+>|<[a-z_]+\|>|<(?:start|end)_of_\w+>|\[/?[A-Z_]{3,}\]")


def _user(number):
    return {"role": "user", "content": f"Question{number}, 好吗?"}


def _answer(number, thinks=False):
    reasoning = {"reasoning_content": f"Thought{number} first.\nThen more."} if thinks else {}
    return {"role": "assistant", "content": f'Answer{number} is "好".', **reasoning}


def _tagged(number):
    return {"role": "assistant", "content": f"<think>\nThought{number} first.\n</think>\n\nAnswer{number}."}


def _calls(*numbers, thinks=False):
    calls = [
        {
            "id": f"call0000{n}",
            "type": "function",
            "function": {"name": "weather", "arguments": {"city": f"Argument{n} 北京", "days": 3}},
        }
        for n in numbers
    ]
    results = [{"role": "tool", "tool_call_id": f"call0000{n}", "content": f"Result{n}"} for n in numbers]
    return [{**_answer(numbers[0], thinks), "content": "", "tool_calls": calls}, *results]


_PROPERTIES = {
    "city": {"type": "string", "description": "Where"},
    "days": {"type": "integer", "description": "N"},
}
_PARAMETERS = {"type": "object", "properties": _PROPERTIES, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "Tool0", "parameters": _PARAMETERS}}
]
# Each part has a word of its own, by which it is found in the result.
CONVERSATIONS = {
    "Two plain rounds": {"messages": [_user(1), _answer(1), _user(2), _answer(2)]},
    "A system prompt": {"messages": [{"role": "system", "content": "System0"}, _user(1), _answer(1)]},
    "`reasoning_content`": {"messages": [_user(1), _answer(1, True), _user(2), _answer(2, True)]},
    "`<think>` in the text": {"messages": [_user(1), _tagged(1), _user(2), _tagged(2)]},
    "A call": {"messages": [_user(1), *_calls(1), _answer(2)], "tools": TOOLS},
    "Two calls at once": {"messages": [_user(1), *_calls(1, 2), _answer(3)], "tools": TOOLS},
    "Two rounds of calls with reasoning": {
        "messages": [
            *(_user(1), *_calls(1, thinks=True), _answer(2, True)),
            *(_user(3), *_calls(3, thinks=True), _answer(4, True)),
        ],
        "tools": TOOLS,
    },
}


@functools.cache
def shipped():
    """The source of each template, by its name. The wheel is only read, and never installed."""
    folder = PROJECT / ".tools" / f"trl-{TRL_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not any(folder.glob("*.whl")):
            download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary", ":all:"]
            done = subprocess.run(
                [*download, "-d", folder, f"trl=={TRL_VERSION}"], capture_output=True, text=True
            )
            need(done.returncode == 0, f"trl from the package index: {done.stderr[-300:]}")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        names = sorted(
            name for name in wheel.namelist() if re.fullmatch(r"trl/chat_templates/.*\.jinja", name)
        )
        return {Path(name).stem: wheel.read(name).decode() for name in names}


def tokenizer_for_all(folder):
    """GPT-2's vocabulary, with the special tokens of all templates added."""
    tokens = {"<|first|>", *(token for source in shipped().values() for token in _SPECIAL.findall(source))}
    ends = {"bos_token": "<|first|>", "eos_token": "<|endoftext|>"}
    return Tokenizer.open(write_chat_tokenizer(model(GPT2), Path(folder), tokens, **ends))


def outcomes(source, tokenizer):
    """What becomes of each conversation. A result that is wrong or untrue raises `AssertionError`."""
    chats = Chats.open(ConversationForms(), tokenizer, source, None, is_completion=False, has_own_end=False)
    records = list(CONVERSATIONS.values())
    columns = {name: [record.get(name) for record in records] for name in ("messages", "tools")}
    sequences = chats.sequences(Chunk(columns, str))
    for row, record in enumerate(records):
        references = list(_references(source, tokenizer, record))
        if row in sequences.faults:
            yield _refusal(
                sequences.faults[row], record, [tokenizer.backend.decode(ids) for ids in references]
            )
            continue
        counts = Counter({name: amounts[row] for name, amounts in sequences.counts.items()})
        ids, labels = sequences.ids.row(row).tolist(), sequences.per_token[LABELS].row(row).tolist()
        assert ids[: len(ids) - counts[ENDS_ADDED]] in references, "the ids are not those of transformers"
        learned = tokenizer.backend.decode([id_ for id_ in labels if id_ != IGNORED])
        yield _written(record, tokenizer.backend.decode(ids), learned, counts)


def _references(source, tokenizer, record):
    """The ids that transformers gives with arguments as objects, and as JSON, unless the template fails."""
    as_json = copy.deepcopy(record["messages"])
    for call in (call for message in as_json for call in message.get("tool_calls", ())):
        call["function"]["arguments"] = json.dumps(call["function"]["arguments"], ensure_ascii=False)
    options = {"tools": record.get("tools"), "chat_template": source, "return_dict": False}
    for messages in (record["messages"], as_json)[: 1 + ("tools" in record)]:
        try:
            yield transformers.ask(tokenizer.files.main.parent, "apply_chat_template", messages, **options)
        except transformers.RaisedError:
            continue


def _words(value, *kinds):
    return set(re.findall(rf"(?:{'|'.join(kinds)})\d", str(value)))


def _refusal(reason, record, texts):
    if "fails on it" in reason:
        whole = [t for t in texts if _words(t, "Answer", "Argument") == _words(record, "Answer", "Argument")]
        assert not whole, f"transformers renders it, but {reason}"
        return FAILED
    if "not clear where" in reason:
        return UNCLEAR
    named = {"Answer": "the text", "Thought": "the reasoning", "Argument": "the tool calls"}
    claimed = [kind for kind, words in named.items() if f"{words} of turn" in reason]
    assert claimed, reason
    assert texts, f"transformers fails, but {reason}"
    for kind in claimed:
        assert all(_words(text, kind) < _words(record, kind) for text in texts), f"it is untrue that {reason}"
    return DROPPED


def _written(record, text, learned, counts):
    assert _words(learned, "Answer", "Argument") == _words(record, "Answer", "Argument"), (
        f"{learned!r} lacks a part"
    )
    assert not _words(learned, "Question", "Result", "System", "Tool"), f"{learned!r} holds a prompt"
    unlearned = _words(text, "Thought") - _words(learned, "Thought")
    assert len(unlearned) <= counts[UNTAGGED], f"{learned!r} lacks reasoning"
    assert _words(record["messages"][-1], "Thought") <= _words(text, "Thought"), "the last reasoning is lost"
    assert not re.search(r"\\\"city|{'city", learned), f"{learned!r} has arguments that are not JSON"
    kinds = {LOST_EARLIER: ["Thought"], LOST_PROMPTS: ["Question", "Result", "System"], LOST_TOOLS: ["Tool"]}
    lost = {name: len(_words(record, *words) - _words(text, *words)) for name, words in kinds.items()}
    assert lost == {name: counts[name] for name in kinds}, f"{lost} is lost, but {+counts} is counted"
    return COUNTED if unlearned or any(lost.values()) else KEPT


def letters(found):
    return "".join("KCDFU"[OUTCOMES.index(outcome)] for outcome in found)


def main():
    results, faults = [], []
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = tokenizer_for_all(folder)
        for name, source in shipped().items():
            try:
                results.append(list(outcomes(source, tokenizer)))
                print(name, letters(results[-1]), flush=True)
            except AssertionError as error:
                faults.append(f"{name}: {error}")
    if faults:
        raise SystemExit("\n".join(faults))
    rows = [
        [name, *(str(found.count(outcome)) for outcome in OUTCOMES)]
        for name, found in zip(CONVERSATIONS, zip(*results))
    ]
    heading = f"The {len(results)} templates of `trl` {TRL_VERSION}:"
    replace_block("tested.md", "templates", f"{heading}\n\n{table(['Conversation', *OUTCOMES], rows)}")


if __name__ == "__main__":
    main()
