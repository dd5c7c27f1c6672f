"""Which tokens lie in a learned run of characters."""

import json
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrtool.sources.text.chat.labels import ids_and_labels
from mrtool.sources.text.chat.rendering import Rendered
from mrtool.tokens.tokenizer import Tokenizer
from tests.support.text import BERT, GPT2, T5, model, write


def learned(backend, *texts):
    """Each text is a list of pieces, of which every second one is learned."""
    rendered = [Rendered("".join(pieces), list(accumulate(map(len, pieces)))[:-1], {}) for pieces in texts]
    _, labels = ids_and_labels(backend, rendered)
    return [backend.decode(row[row >= 0].tolist()) for row in labels]


def test_a_token_is_learned_if_any_of_its_bytes_is():
    backend = Tokenizer.open(model(GPT2)).backend
    piece = st.lists(st.sampled_from(["a", "the", " ", "\n", "中", "é", "<|endoftext|>"]), max_size=3).map(
        "".join
    )
    text = st.lists(piece, min_size=1, max_size=6).map(lambda pieces: pieces + [""] * (1 - len(pieces) % 2))

    @given(st.lists(text, min_size=1, max_size=4))
    def check(texts):
        expected = []
        for pieces in texts:
            marks = [n % 2 for n, piece in enumerate(pieces) for _ in piece.encode()]
            ids = backend.encode(["".join(pieces)]).values
            ends = list(accumulate(backend.byte_counts[ids], initial=0))
            assert ends[-1] == len(marks)
            expected.append(
                backend.decode([int(n) for n, a, b in zip(ids, ends, ends[1:]) if any(marks[a:b])])
            )
        assert learned(backend, *texts) == expected

    check()


def test_a_text_that_the_tokenizer_shortens_keeps_its_labels_in_place():
    document = {**json.loads((model(GPT2) / "tokenizer.json").read_bytes()), "normalizer": {"type": "NFC"}}
    backend = Tokenizer.open(write("tokenizer.json", json.dumps(document))).backend
    accents = "e\u0301" * 9
    texts = [["Q:", " yes", " no"], [accents + ":", " a b", " c d " + accents], ["Q: ", "so", " no"]]
    assert learned(backend, *texts) == [" yes", " a b", " so"]


@pytest.mark.parametrize("name", [BERT, T5])
def test_other_kinds_of_vocabulary(name):
    backend = Tokenizer.open(model(name)).backend
    assert backend.byte_counts is None
    texts = [["ask me ", "red wine", " and ", "tea", ""], ["a ho", "use and ga", "rden or not"]]
    assert learned(backend, *texts) == ["red wine tea", "house and garden"]
