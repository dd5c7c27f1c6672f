"""Finding a tokenizer's files, on disk or on the Hugging Face Hub, and reading its settings."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrtool._util.display import MIB, format_size
from mrtool._util.files import PathLike, read_small_text
from mrtool.errors import DataError, UsageError, require

MAX_FILE_BYTES = 256 * MIB
TOKENIZER_FORMS = (
    "a tokenizer.json, a model folder, a Hugging Face name, a SentencePiece .model, a vocab.txt, or bytes"
)

# In order of preference.
_MAIN_NAMES = ("tokenizer.json", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "vocab.txt")
_TOKENIZER_CONFIGS = ("special_tokens_map.json", "tokenizer_config.json")
_MODEL_CONFIG = "config.json"
_TEMPLATE = "chat_template.jinja"
_SIDE_NAMES = (*_TOKENIZER_CONFIGS, _MODEL_CONFIG, _TEMPLATE)
_FORMATS = {".json": "tokenizers", ".model": "sentencepiece", ".txt": "wordpiece"}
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

    @property
    def format(self) -> str:
        return _FORMATS[self.main.suffix.lower()]

    def digest(self) -> str:
        with self.main.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise DataError(f"{self.main} is over {format_size(MAX_FILE_BYTES)}, too large for a tokenizer.")
        return hashlib.sha256(data).hexdigest()

    def config(self) -> dict[str, Any]:
        """The tokenizer's own settings, with the chat template wherever it was kept."""
        config: dict[str, Any] = {}
        for path in self.beside:
            if path.name in _TOKENIZER_CONFIGS:
                config.update({key: value for key, value in read_settings(path).items() if value is not None})
            elif path.name == _TEMPLATE:
                config["chat_template"] = read_small_text(path, MIB)
        return config

    def model_config(self) -> Mapping[str, Any]:
        return next((read_settings(path) for path in self.beside if path.name == _MODEL_CONFIG), {})


def find_tokenizer(spec: PathLike, *, revision: str | None = None, download: bool = True) -> TokenizerFiles:
    """The files at a path or, where there is no such path, those of a name on the Hub."""
    path = Path(spec)
    if path.is_dir():
        return _in_folder(path, Path(os.path.normpath(path.absolute())).name)
    if path.is_file():
        if path.suffix.lower() not in _FORMATS:
            raise UsageError(f"{path} is no tokenizer that mrtool reads. Give {TOKENIZER_FORMS}.")
        # Beside a file of another name, a config may well be another tokenizer's.
        return TokenizerFiles(path.name, path, _side_files(path.parent) if path.name in _MAIN_NAMES else ())
    if not isinstance(spec, str) or not is_hub_name(spec) or path.suffix.lower() in _FORMATS:
        raise DataError(f"The tokenizer {path} does not exist. Give {TOKENIZER_FORMS}.")
    return from_hub(spec, revision=revision, download=download)


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name))


def from_hub(name: str, *, revision: str | None = None, download: bool = True) -> TokenizerFiles:
    """Only the tokenizer's files are fetched. Without a network, those in the Hub's cache are used."""
    hub = require("huggingface_hub", "text")
    try:
        patterns = [*_MAIN_NAMES, *_SIDE_NAMES]
        folder = hub.snapshot_download(
            name,
            revision=revision,
            allow_patterns=patterns,
            local_files_only=not download,
            tqdm_class=_hidden_bar(),
        )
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
    advice = (
        "vocab.json and merges.txt do not say how text is split into words, so add the model's tokenizer.json."
        if (folder / "merges.txt").is_file()
        else "Give the tokenizer's file itself if it has another name."
    )
    raise DataError(f"{name if revision else folder} holds none of {', '.join(_MAIN_NAMES)}. {advice}")


def _side_files(folder: Path) -> tuple[Path, ...]:
    return tuple(folder / name for name in _SIDE_NAMES if (folder / name).is_file())


def read_settings(path: Path) -> Mapping[str, Any]:
    try:
        settings = json.loads(read_small_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON ({error}). Get it again.") from None
    if not isinstance(settings, dict):
        raise DataError(f"{path} does not hold a JSON object, as a model's settings do. Get it again.")
    return settings
