"""Encryption is refused, so that a script which asks for it never gets a plain file."""

from __future__ import annotations

import sys

from mrtool.mindrecord.exceptions import RefusalError

_REFUSAL = "mrtool neither encrypts nor decrypts MindRecord. Run this script with MindSpore's own classes."


def set_enc_key(enc_key: str | None) -> None:
    """Only None is taken, which turns encryption off."""
    if enc_key is not None:
        raise RefusalError(_REFUSAL)


def set_enc_mode(enc_mode: object = "AES-GCM") -> None:
    """A mode has no effect without a key, here as in MindSpore."""


def set_dec_mode(dec_mode: object = "AES-GCM") -> None:
    """A mode has no effect without a key, here as in MindSpore."""


def check_no_key() -> None:
    """Refuse to go on if MindSpore's own `set_enc_key` was given a key."""
    set_enc_key(getattr(sys.modules.get("mindspore.mindrecord.config"), "ENC_KEY", None))
