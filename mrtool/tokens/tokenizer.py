"""A tokenizer as the rest of the code sees it: small to pickle, and loaded once in a process."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool.errors import DataError, UsageError
from mrtool.model.chunks import Engine
from mrtool.model.metadata import TokenizerIdentity
from mrtool.model.ragged import Ragged, offsets_of
from mrtool.tokens.auto_tokenizer import AutoTokenizer
from mrtool.tokens.backends import Backend, Bytes, Frame
from mrtool.tokens.files import RAW_NAMES, TokenizerFiles, find_tokenizer, token_text
from mrtool.tokens.hugging_face import HuggingFace, read_vocab
from mrtool.tokens.long_texts import PIECE_CHARACTERS, encode_long
from mrtool.tokens.sentence_piece import SentencePiece

BYTES = "bytes"
ROLES = ("bos", "eos", "pad")
MAX_ID = 2**31 - 1
_ROLE_NAMES = {"bos": "start", "eos": "end", "pad": "padding"}
_CASED_TOKEN = re.compile(r"(##)?[a-z]*[A-Z][A-Za-z]*")


@dataclass(frozen=True)
class Tokenizer:
    """A tokenizer that has no `name` stands for input that holds ids already, and knows only special ids."""

    name: str | None
    files: TokenizerFiles | None = None
    digest: str | None = None
    lowercase: bool | None = None
    """It is set only for a vocab.txt."""
    ids: Mapping[str, int] = field(default_factory=dict)
    """The id of each of the `ROLES` that is known."""
    size: int | None = None
    unknown_id: int | None = None
    """What a character outside the vocabulary becomes, in a tokenizer that loses such characters."""
    frames: tuple[Frame | None, Frame | None] = (None, None)
    """The frames of one text and of a pair, where they are clear."""
    notes: tuple[str, ...] = ()

    @classmethod
    def open(
        cls,
        spec: PathLike | TokenizerFiles | None,
        *,
        lowercase: bool | None = None,
        engine: Engine | None = None,
        watch: Callable[[Iterable[PathLike]], None] = lambda _paths: None,
    ) -> Tokenizer:
        """Load it and find its special ids. With an `engine` the workers do that, who need it loaded anyway."""
        if spec is None or spec == BYTES:
            files = None
        else:
            files = spec if isinstance(spec, TokenizerFiles) else find_tokenizer(spec)
        if lowercase is not None and (files is None or files.format != "wordpiece"):
            raise UsageError(
                "--lowercase and --no-lowercase go with a vocab.txt, and only with BERT's own rules."
            )
        if files is None:
            return cls(None) if spec is None else _examined(cls(BYTES))
        watch([files.main, *files.beside])
        digest, notes = files.digest(), []
        if files.format == "wordpiece" and lowercase is None:
            lowercase = files.config().get("do_lower_case")
            if not isinstance(lowercase, bool):
                lowercase = not any(map(_CASED_TOKEN.fullmatch, read_vocab(files.main)))
                notes.append(
                    f"{files.name} has no capitals, so text is lower-cased. --no-lowercase keeps its case."
                    if lowercase
                    else f"{files.name} has capitals, so text keeps its case. --lowercase changes that."
                )
        tokenizer = cls(files.name, files, digest, lowercase, notes=tuple(notes))
        examine = partial(_examined, tokenizer)
        # An engine makes a lone call in this process.
        return next(engine.run([examine, examine])) if engine else examine()

    def with_ids(self, chosen: Mapping[str, int | str | None]) -> Tokenizer:
        """A copy with the user's special ids, each a number or a token, in place of its own."""
        given = {role: self._chosen_id(role, value) for role, value in chosen.items() if value is not None}
        return replace(self, ids={**self.ids, **given})

    @property
    def backend(self) -> Backend:
        assert self.name, "ready-made ids are neither encoded nor decoded"
        return Bytes() if self.files is None else _load(self.files, self.digest, self.lowercase)

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.files.main, *self.files.beside) if self.files else ()

    def config(self) -> Mapping[str, Any]:
        return self.files.config() if self.files else {}

    def required_id(self, role: str, purpose: str) -> int:
        """A special id, which is never guessed. `purpose` ends the sentence `... is needed to`."""
        if role in self.ids:
            return self.ids[role]
        lack = f"{self.name} names none" if self.name else "there is no tokenizer to name one"
        markers = self.backend.markers if self.name else {}
        offer = f" Its special tokens are {listed(f'{t} ({id_})' for t, id_ in markers.items())}."
        raise UsageError(
            f"The {_ROLE_NAMES[role]} token is needed to {purpose}, but {lack}. "
            f"Give it with --{role}-id.{offer if markers else ''}"
        )

    def frame(self, pair: bool = False) -> Frame:
        """What the tokenizer adds to a text by itself."""
        if self.files is None or self.files.format != "sentencepiece":
            if (frame := self.frames[pair]) is None:
                raise DataError(
                    f"It is not clear which special tokens {self.name} adds. Use --no-special-tokens."
                )
            return frame
        config = self.config()
        before, after = (
            (self.required_id(role, "frame a text"),) if config.get(f"add_{role}_token") is True else ()
            for role in ("bos", "eos")
        )
        return Frame(before, after + before if pair else (), after)

    def encode(self, texts: Sequence[str]) -> Ragged:
        """The ids of each text, with nothing added. May raise `UnicodeEncodeError` or `UnbrokenTextError`."""
        backend = self.backend
        if self.files is None:
            return backend.encode(texts)
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        is_long = lengths > PIECE_CHARACTERS
        # A group is one long text, or the short ones that start within the same piece of the whole.
        starts_group = is_long | np.roll(is_long, 1)
        starts_group |= np.diff(offsets_of(lengths)[:-1] // PIECE_CHARACTERS, prepend=-1) > 0
        bounds = [*np.flatnonzero(starts_group).tolist(), len(texts)]
        parts = [
            Ragged.from_arrays([encode_long(backend, texts[start])], np.int32)
            if is_long[start]
            else backend.encode(texts[start:stop])
            for start, stop in zip(bounds, bounds[1:])
        ]
        return Ragged.concatenate(parts) if parts else Ragged.from_arrays([], np.int32)

    @property
    def identity(self) -> TokenizerIdentity:
        """What the header records of the tokenizer."""
        files = self.files
        identity = {
            "name": self.name,
            "format": files.format if files else self.name,
            "revision": files and files.revision,
            "sha256": self.digest,
            "lowercase": self.lowercase,
            "vocab_size": self.size,
            "bos_id": self.ids.get("bos"),
            "eos_id": self.ids.get("eos"),
        }
        return TokenizerIdentity.from_json(
            {key: value for key, value in identity.items() if value is not None}
        )

    def _chosen_id(self, role: str, value: int | str) -> int:
        if isinstance(value, str) and not re.fullmatch(r"-?[0-9]{1,20}", value):
            id_ = self.backend.id_of(value) if self.name else None
            if id_ is None:
                raise UsageError(
                    f"--{role}-id is {brief(value)}, which is neither a number nor a known token."
                )
            return id_
        # An id past the vocabulary is allowed: many models have spare rows, and pad with one of them.
        if not 0 <= int(value) <= MAX_ID:
            raise UsageError(f"--{role}-id must be from 0 to {MAX_ID:,}, not {value}.")
        return int(value)


@lru_cache(maxsize=4)
def _load(files: TokenizerFiles, digest: str, lowercase: bool | None) -> Backend:
    if files.digest() != digest:
        raise DataError(f"{files.main} changed during the conversion. Run the command again.")
    config = files.config()
    if files.format == "wordpiece":
        normalizer = {
            "lowercase": lowercase,
            "strip_accents": None if (strip := config.get("strip_accents")) is None else bool(strip),
            "handle_chinese_chars": bool(config.get("tokenize_chinese_chars", True)),
        }
        return HuggingFace.from_vocab(files.main, normalizer)
    if files.format == "tokenizers":
        return HuggingFace.from_json(files.main, files.added_tokens())
    return SentencePiece(files.main) if files.format == "sentencepiece" else AutoTokenizer(files)


def _examined(tokenizer: Tokenizer) -> Tokenizer:
    """The tokenizer with all that planning needs to know of it once it is loaded."""
    backend, files = tokenizer.backend, tokenizer.files
    if files and files.format == "tokenizers" and (unmet := next(_contradictions(backend, files), None)):
        return _examined(replace(tokenizer, files=replace(files, unmet=unmet)))
    rare = backend.encode(["\N{EGYPTIAN HIEROGLYPH A001}"]).values.tolist()
    return replace(
        tokenizer,
        ids=dict(_configured_ids(backend, files) if files else backend.declared_ids),
        size=backend.size,
        unknown_id=next((id_ for id_ in rare if id_ in backend.markers.values()), None),
        frames=(backend.frame(pair=False), backend.frame(pair=True)),
        notes=(*tokenizer.notes, *(_notes(files) if files else ())),
    )


def _contradictions(backend: Backend, files: TokenizerFiles) -> Iterator[str]:
    """The settings that tokenizer.json does not follow. It is tried, since it has many ways to say the same."""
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


def _notes(files: TokenizerFiles) -> Iterator[str]:
    if files.format == "tokenizers" and files.name in RAW_NAMES:
        yield f"{files.name} is not enough for this model's ids, so the tokenizer.json beside it is used."
    elif files.unmet:
        yield f"The config of {files.name} asks for {files.unmet}, so transformers loads it, which is slower."
    elif files.format == "transformers":
        yield f"{files.name} has no tokenizer.json, so transformers loads it, which is slower."


def _configured_ids(backend: Backend, files: TokenizerFiles) -> Iterator[tuple[str, int]]:
    """The special ids come from the tokenizer's config, or else the model's, or else the vocabulary's file."""
    config, model_config = files.config(), files.model_config()
    for role in ROLES:
        token, number = token_text(config.get(f"{role}_token")), model_config.get(f"{role}_token_id")
        # Where a model lists several end tokens, it does not say which one ends a document.
        number = number[0] if isinstance(number, list) and len(number) == 1 else number
        if files.unmet and role in backend.declared_ids:
            yield role, backend.declared_ids[role]
        elif token and (id_ := backend.id_of(token)) is not None:
            yield role, id_
        elif type(number) is int and 0 <= number <= MAX_ID:
            yield role, number
        elif role in backend.declared_ids:
            yield role, backend.declared_ids[role]
