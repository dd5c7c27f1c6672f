import json

from tests.support.needs import need_module
from tests.support.text import chat

TEMPLATE = """\
{% for message in messages %}{{ message.role }}: {{ message.content }}{{ eos_token }}{% endfor %}
{% if add_generation_prompt %}assistant: {% endif %}
"""


def prepare(folder):
    need_module("jinja2")
    question, answer = chat("2+3", "5")
    files = {
        "poem.txt": "The fog comes\non little cat feet.\n\nIt sits looking\nover harbor and city\n",
        "alpaca.json": json.dumps([{"instruction": "Add the numbers.", "input": "2 3", "output": "5"}]),
        "plain.jinja": TEMPLATE,
        "thoughts.jsonl": json.dumps({"messages": [question, {**answer, "reasoning_content": "Count."}]}),
        "sums.jsonl": "".join(json.dumps({"question": f"{n}+1", "answer": n + 1}) + "\n" for n in range(9)),
        "reviews.csv": "review,mood\nWorks well,good\nBroke at once,bad\n",
        "ids.jsonl": '{"input_ids": [52, 13, 50, 13]}\n{"input_ids": [15496, 995]}\n',
    }
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
