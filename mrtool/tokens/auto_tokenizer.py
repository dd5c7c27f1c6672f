"""A model's raw vocabulary, with the rules that only the library `transformers` knows."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence

from mrtool.errors import DataError
from mrtool.model.ragged import Ragged
from mrtool.tokens.backends import FRAME_PROBES, Frame, ragged_ids
from mrtool.tokens.files import TokenizerFiles


class AutoTokenizer:
    """No code that comes with a model is ever run."""

    byte_counts = None

    def __init__(self, files: TokenizerFiles) -> None:
        try:
            library = importlib.import_module("transformers")
            tokenizer = library.AutoTokenizer.from_pretrained(
                str(files.main.parent), trust_remote_code=False, local_files_only=True
            )
        # Each model's class may fail in its own way.
        except Exception as error:
            raise DataError(_refusal(files, error)) from error
        self._tokenizer, self._vocabulary = tokenizer, tokenizer.get_vocab()
        added = tokenizer.added_tokens_decoder
        # A class that does not find the file that it expects makes do with its special tokens and a space.
        if len(self._vocabulary) <= len(added) + 1:
            raise DataError(_refusal(files, LookupError(f"{type(tokenizer).__name__} reads another file")))
        self.size: int = max(self._vocabulary.values()) + 1
        self.markers: Mapping[str, int] = {t.content: id_ for id_, t in added.items() if t.special}
        declared = {role: getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "pad")}
        self.declared_ids: Mapping[str, int] = {r: id_ for r, id_ in declared.items() if id_ is not None}

    def frame(self, pair: bool) -> Frame | None:
        texts = FRAME_PROBES[: 1 + pair]
        framed = self._tokenizer(*texts, return_token_type_ids=True)
        return Frame.around(self.encode(texts), framed["input_ids"], framed["token_type_ids"])

    def id_of(self, token: str) -> int | None:
        id_: int | None = self._vocabulary.get(token)
        return id_

    def encode(self, texts: Sequence[str]) -> Ragged:
        # The library would report a lone surrogate as a wrong type.
        "".join(texts).encode()
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        return ragged_ids(self._tokenizer(list(texts), **options)["input_ids"] if texts else [])

    encode_chat = encode

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))


def _refusal(files: TokenizerFiles, error: Exception) -> str:
    is_absent = isinstance(error, ModuleNotFoundError) and error.name == "transformers"
    reason = " ".join(str(error).split()).partition(". ")[0].rstrip(".")[:300]
    if files.unmet:
        way = "Run: pip install transformers" if is_absent else f"That cannot load it ({reason})"
        return (
            f"The config of {files.name} asks for {files.unmet}, which its tokenizer.json does not follow, so only "
            f"transformers knows the model's ids. {way}. For the ids of tokenizer.json alone, give a copy of that "
            "file under another name."
        )
    lack = (
        f"{files.name} has no tokenizer.json, and {files.main.name} alone may give other ids than the model's"
        if files.name != files.main.name
        else f"{files.main} alone may give other ids than the model's, and no tokenizer.json is beside it"
    )
    if is_absent:
        advice = (
            ". Add the model's tokenizer.json and configs, or let mrtool load it with transformers: "
            "pip install transformers protobuf."
        )
    else:
        advice = f". transformers cannot load it ({reason}). Add the model's tokenizer.json and configs."
    if files.main.suffix == ".model":
        advice += " If you want SentencePiece's own ids, give a copy of the file named plain.model."
    return lack + advice
