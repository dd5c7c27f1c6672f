"""Finding a tokenizer's files, on disk or on the Hugging Face Hub, and reading its settings."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mrtool._util.display import MIB, format_size
from mrtool._util.files import PathLike, read_json, read_small_text
from mrtool.errors import DataError, UsageError, require

MAX_FILE_BYTES = 256 * MIB
TOKENIZER_FORMS = (
    "a tokenizer.json, a model folder, a Hugging Face name, a SentencePiece .model, a vocab.txt, or bytes"
)

BERT_TOKENS = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}

_COMPLETE = "tokenizer.json"
# The models that use these names all add rules of their own.
_NEVER_ENOUGH = ("spiece.model", "sentencepiece.bpe.model", "vocab.json")
# These are in order of preference.
RAW_NAMES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "vocab.txt", "vocab.json")
_MAIN_NAMES = (_COMPLETE, *RAW_NAMES)
_TOKENIZER_CONFIGS = ("special_tokens_map.json", "tokenizer_config.json")
_MODEL_CONFIG = "config.json"
_ADDED_TOKENS = "added_tokens.json"
_TEMPLATE = "chat_template.jinja"
_SIDE_PATTERNS = (
    *_TOKENIZER_CONFIGS,
    _MODEL_CONFIG,
    _ADDED_TOKENS,
    _TEMPLATE,
    "additional_chat_templates/*.jinja",
)
_FORMATS = {".json": "tokenizers", ".model": "sentencepiece", ".txt": "wordpiece"}
_PLAIN_BERT = re.compile(r"(distil)?bert(tokenizer(fast)?)?|electra(tokenizer(fast)?)?", re.IGNORECASE)
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class TokenizerFiles:
    """The file that holds the vocabulary, and the settings that came with it."""

    name: str
    """The name on the Hub, or the base name of what the user gave."""
    main: Path
    beside: tuple[Path, ...]
    revision: str | None = None
    """The commit, if the files came from the Hub."""
    unmet: str | None = None
    """A setting of the configs that tokenizer.json does not follow."""

    @cached_property
    def format(self) -> str:
        """The kind of the main file where that is known to be enough, and else `transformers`."""
        kind = _FORMATS[self.main.suffix.lower()]
        if self.main.name in _NEVER_ENOUGH or self.unmet:
            return "transformers"
        if kind == "tokenizers":
            return kind
        config, model = self.config(), self._settings(_MODEL_CONFIG)
        family = config.get("tokenizer_class") or model.get("tokenizer_class") or model.get("model_type")
        added = {*self.added_tokens(), *self.extra_tokens()}
        if kind == "sentencepiece":
            is_enough = not (family or added or "legacy" in config or "add_prefix_space" in config)
        else:
            is_enough = (
                bool(_PLAIN_BERT.fullmatch(str(family or "bert")))
                and added <= set(BERT_TOKENS.values())
                and all(token_text(config.get(f"{r}_token", t)) == t for r, t in BERT_TOKENS.items())
                and config.get("do_basic_tokenize", True)
                and not config.get("never_split")
            )
        return kind if is_enough and "auto_map" not in config else "transformers"

    def digest(self) -> str:
        with self.main.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise DataError(f"{self.main} is over {format_size(MAX_FILE_BYTES)}, too large for a tokenizer.")
        return hashlib.sha256(data).hexdigest()

    def config(self) -> dict[str, Any]:
        """The tokenizer's own settings, with the chat templates wherever they were kept."""
        config = {
            k: v for name in _TOKENIZER_CONFIGS for k, v in self._settings(name).items() if v is not None
        }
        templates = {
            "default" if path.name == _TEMPLATE else path.stem: read_small_text(path, MIB)
            for path in self.beside
            if path.suffix == ".jinja"
        }
        return {**config, "chat_template": templates} if templates else config

    def model_config(self) -> Mapping[str, Any]:
        return self._settings(_MODEL_CONFIG)

    def added_tokens(self) -> dict[str, int]:
        """The tokens that the settings give an id, which the main file may lack."""
        entries = self.config().get("added_tokens_decoder")
        if not isinstance(entries, Mapping):
            return {token: id_ for token, id_ in self._settings(_ADDED_TOKENS).items() if type(id_) is int}
        return {text: int(id_) for id_, e in entries.items() if id_.isdecimal() and (text := token_text(e))}

    def extra_tokens(self) -> list[str]:
        """The special tokens that the settings list without a role."""
        return list(filter(None, map(token_text, _extra_tokens(self.config()))))

    def disputed_tokens(self) -> list[str]:
        """The roles to which the two configs give different tokens, where the older one may count."""
        older, newer = map(self._settings, _TOKENIZER_CONFIGS)
        roles = () if "added_tokens_decoder" in newer else ("bos_token", "eos_token", "pad_token")
        return [r for r in roles if len({token_text(own.get(r)) for own in (older, newer)} - {None}) > 1]

    def _settings(self, name: str) -> Mapping[str, Any]:
        return next((read_settings(path) for path in self.beside if path.name == name), {})


def token_text(entry: object) -> str | None:
    """A config writes a token as its text, or as an object that holds the text."""
    text = entry.get("content") if isinstance(entry, Mapping) else entry
    return text if isinstance(text, str) and text else None


def _extra_tokens(config: Mapping[str, Any]) -> Iterator[object]:
    for tokens in map(config.get, ("additional_special_tokens", "extra_special_tokens")):
        if isinstance(tokens, dict):
            yield from tokens.values()
        elif isinstance(tokens, list):
            yield from tokens


def find_tokenizer(spec: PathLike, *, download: bool = True) -> TokenizerFiles:
    """The files at a path or, where there is no such path, those of a name on the Hub."""
    path = Path(spec)
    if path.is_dir():
        return _in_folder(path, Path(os.path.normpath(path.absolute())).name)
    if path.is_file():
        if path.suffix.lower() not in _FORMATS:
            raise UsageError(f"{path} is no tokenizer that mrtool reads. Give {TOKENIZER_FORMS}.")
        # Beside a file of another name, a config may well be another tokenizer's.
        files = TokenizerFiles(path.name, path, _side_files(path.parent) if path.name in _MAIN_NAMES else ())
        complete = path.with_name(_COMPLETE)
        return (
            replace(files, main=complete) if files.format == "transformers" and complete.is_file() else files
        )
    if not isinstance(spec, str) or not is_hub_name(spec) or path.suffix.lower() in _FORMATS:
        raise DataError(f"The tokenizer {path} does not exist. Give {TOKENIZER_FORMS}.")
    return from_hub(spec, download=download)


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name))


def from_hub(name: str, *, revision: str | None = None, download: bool = True) -> TokenizerFiles:
    """Only the tokenizer's files are fetched. Without a network, those in the Hub's cache are used."""
    hub = require("huggingface_hub", "text")
    try:
        for patterns in ([_COMPLETE, *_SIDE_PATTERNS], [*_MAIN_NAMES, "merges.txt"]):
            folder = hub.snapshot_download(
                name,
                revision=revision,
                allow_patterns=patterns,
                local_files_only=not download,
                tqdm_class=_hidden_bar(),
            )
            if Path(folder, _COMPLETE).is_file():
                break
    # Which errors the Hub's client raises depends on its version and on its HTTP library.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise DataError(
            f"The tokenizer {name} is neither a path nor to be had from Hugging Face ({reason}). Check the "
            "name, set HF_ENDPOINT to a mirror or HF_TOKEN for a gated model, or give a local folder."
        ) from error
    return _in_folder(Path(folder), name, Path(folder).name)


def _hidden_bar() -> type:
    """The Hub's own switch for its bars would act on the whole process."""

    class HiddenBar(require("huggingface_hub.utils", "text").tqdm):  # type: ignore[misc]
        monitor_interval = 0

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **{**options, "disable": True})

    return HiddenBar


def _in_folder(folder: Path, name: str, revision: str | None = None) -> TokenizerFiles:
    for main in _MAIN_NAMES:
        if (folder / main).is_file():
            return TokenizerFiles(name, folder / main, _side_files(folder), revision)
    raise DataError(
        f"{name if revision else folder} holds none of {', '.join(_MAIN_NAMES)}. "
        "Give the tokenizer's file itself if it has another name."
    )


def _side_files(folder: Path) -> tuple[Path, ...]:
    return tuple(
        path for pattern in _SIDE_PATTERNS for path in sorted(folder.glob(pattern)) if path.is_file()
    )


def read_settings(path: Path) -> Mapping[str, Any]:
    settings = read_json(path)
    if not isinstance(settings, dict):
        raise DataError(f"{path} does not hold a JSON object, as a model's settings do. Get it again.")
    return settings
