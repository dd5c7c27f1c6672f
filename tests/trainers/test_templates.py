"""The quick form of `python -m tests.trainers.templates`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrtool.sources.text.chat.conversations import ConversationForms
from mrtool.sources.text.chat.rendering import render
from mrtool.sources.text.chat.skeletons import render_plain
from mrtool.tokens.chat_templates import ChatTemplate
from tests.support.needs import IS_FULL_RUN, need
from tests.support.text import chat
from tests.trainers import templates

# Each has a letter for each of `templates.CONVERSATIONS`: kept, counted, dropped or failed.
EXPECTED = {
    "deepseek_r1_distill": "KKDDDDD",
    "deepseekv3": "KKDDCCD",
    "gemma4_v5": "KKCKKKC",
    "glm4moe": "KKCCKKC",
    "gptoss": "KKCKKDC",
    "laguna_training": "KKCCKKC",
    "llama3_1": "KKDKKFD",
    "qwen2_5": "KKDKKKD",
    "qwen3": "KKCCKKC",
    "smollm2": "KKDKDDD",
}


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    need(IS_FULL_RUN, "the run that has transformers")
    return templates.tokenizer_for_all(tmp_path_factory.mktemp("tokenizer"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_real_template_keeps_all_or_says_what_it_lost(tokenizer, name):
    assert templates.letters(templates.outcomes(templates.shipped()[name], tokenizer)) == EXPECTED[name]


@pytest.mark.parametrize("name", ["deepseek_r1_distill", "glm4moe", "llama3_1", "qwen3", "qwen3_training"])
def test_the_quick_way_to_render_agrees_with_the_full_one(tokenizer, name):
    template = ChatTemplate.open(name, templates.shipped()[name], tokenizer)
    words = st.sampled_from(
        ["a", " ", "\n", "{0}", "}", "中", "<think>", "</think>", "<|im_end|>", "\U00100001"]
    )
    quick = []

    @settings(max_examples=40)
    @given(st.lists(st.lists(words, min_size=1, max_size=3).map("".join), min_size=2, max_size=5))
    def check(contents):
        conversation = ConversationForms().read({"messages": chat(*contents)})
        if rendered := render_plain(template, conversation):
            quick.append(rendered)
            assert rendered == render(template, conversation, frozenset())

    check()
    assert quick
