"""`mrtool convert text`."""

from mrtool.cli.convert.shared import CLASSES, FILES, LABELS, SAVED_AS, converter
from mrtool.cli.options import group, names, number, on_or_off, switch, switch_off, value

command = converter(
    "Text",
    """Text, conversations or token ids, for a language model.

    It reads plain text, JSONL, JSON, CSV, TSV, xlsx and Parquet, compressed or not, Megatron's .idx files, and
    sets of tokens. The schemas are text (default),
    gpt2, pretrain, sft, sft-qwen2, sft-glm4 and bert-classify, and for MindFormers' current models
    mcore-pretrain, mcore-sft and mcore-sft-packed.

    \b
    Examples:
      mrtool convert text corpus/ -o wiki.mindrecord --schema pretrain --tokenizer openai-community/gpt2
      mrtool convert text alpaca.json -o sft.mindrecord --schema mcore-sft-packed --tokenizer my-model/
    """,
    paths=FILES,
    tokenizer=value(
        "NAME|PATH", "A Hugging Face name, model folder, tokenizer.json, .model, vocab.txt, or bytes."
    ),
    seq_len=number("Tokens per row. Default: the schema's."),
    **group(
        "What is read",
        text_column=value("NAME", "The column of the text, prompt or turns."),
        ids_column=value("NAME", "A column of ready-made token ids."),
        pair_column=value("NAME", "In bert-classify, the second text."),
        label_column=value("NAME", "In bert-classify, the label."),
        classes=CLASSES,
        **LABELS,
        drop=names("Leave out these columns, or these keys of turns."),
        document=value("line|paragraph|file", "What one document of plain text is. Default: line."),
    ),
    **group(
        "Conversations",
        answer_column=value("NAME", "In sft, the answer to --text-column."),
        system_column=value("NAME", "The column of system prompts."),
        context_column=value("NAME", "A column whose text joins the prompt."),
        reasoning_column=value("NAME", "The column with the reasoning of the answer."),
        chat_template=value("FILE|chatml|none", "A Jinja template, in place of the tokenizer's."),
        system=value("TEXT", "A system prompt for records that have none."),
        allow_dropped=value(
            "KINDS", "What the template may leave out of answers: text,reasoning,tool-calls."
        ),
    ),
    **group(
        "Tokens",
        overflow=value(
            "continue|truncate|skip|fail",
            "For long records. Default: documents continue, and no answer is cut.",
        ),
        keep_remainder=switch("In pretraining, pad and keep the last, incomplete row."),
        trainer=value("NAME", "Lay out the rows like this built-in schema, without its limits."),
        bos_id=value("ID|TOKEN", "Start documents with this token."),
        eos_id=value("ID|TOKEN", "The end token. Default: the tokenizer's."),
        pad_id=value("ID|TOKEN", "The padding. Default: the tokenizer's."),
        special_tokens=switch_off("Add no start, end or separator token."),
        lowercase=on_or_off("Whether to lower-case text, for a vocab.txt with no config."),
    ),
    **SAVED_AS,
)
