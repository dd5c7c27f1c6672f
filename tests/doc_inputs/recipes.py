"""The inputs of docs/recipes.md, in both languages."""

import json

from tests.support.files import write_set
from tests.support.images import jpeg, mask_png, voc_xml, write_files, write_images, write_masks
from tests.support.needs import need_module
from tests.support.text import chat, write_jsonl

WORDS = ["the", "cat", "dog", "sees", "good", "bad", "user", "assistant"]
END = "<|endoftext|>"
TEMPLATE = (
    "{% for message in messages %}{{ message.role }} {{ message.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)
SCHEMA = {"label": {"type": "int32"}}
SCRIPT = f"""
import sys
from mindspore.mindrecord import FileWriter

writer = FileWriter(sys.argv[2])
writer.add_schema({SCHEMA})
writer.write_raw_data([{{"label": n}} for n in range(9)])
writer.commit()
"""
PETS = ("cat", "dog")
PARTS = {"train": range(8), "val": range(8, 10)}
TRIANGLE = [[4, 4], [60, 4], [30, 40]]


def prepare(folder):
    for module in ("tokenizers", "jinja2", "pycocotools"):
        need_module(module)
    write_texts(folder)
    write_files(folder, {"questions.jsonl": json.dumps({"question": WORDS[0], "answer": WORDS[1]}) + "\n"})
    write_boxes(folder)
    write_images(folder / "flowers", *(f"{kind}/{n}.jpg" for kind in ("rose", "tulip") for n in range(10)))
    write_masks(folder / "streets", a=mask_png([[0, 0, 1, 2]], [0, 0, 0, 128, 0, 0, 0, 128, 0]))
    write_files(folder, {"clicks.txt": "1\t0.5\t2\t3\n0\t1.5\t0\t1\n", "create_data.py": SCRIPT})
    write_set(folder / "old/train.mindrecord", [{"label": n} for n in range(9)], SCHEMA)


def write_texts(folder):
    vocabulary = {word: number for number, word in enumerate([*WORDS, END, "<pad>", "<unk>"])}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": vocabulary[END], "content": END, "special": True, **flags}],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "<unk>"},
    }
    config = {"eos_token": END, "pad_token": "<pad>", "chat_template": TEMPLATE}
    model = {"tokenizer.json": json.dumps(tokenizer), "tokenizer_config.json": json.dumps(config)}
    write_files(folder / "my-model", model)
    write_files(folder / "gpt2-model", model)
    files = {
        "bert-model/vocab.txt": "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]),
        "corpus/a.txt": ("the cat sees the dog " * 200 + "\n") * 9,
        "reviews/train.csv": "text,label\ngood cat,positive\nbad cat,negative\n",
        "reviews/val.csv": "text,label\ngood dog,positive\nbad dog,negative\n",
    }
    write_files(folder, files)
    write_jsonl(folder / "chats.jsonl", [{"messages": chat(f"the {pet}", f"good {pet}")} for pet in PETS])


def write_boxes(folder):
    """The same ten images in each format of annotations."""
    files = {"helmets/data.yaml": "train: images/train\nval: images/val\nnames: [head, helmet]\n"}
    for part, numbers in PARTS.items():
        files[f"VOC2007/ImageSets/Main/{part}.txt"] = "".join(f"{n}\n" for n in numbers)
        files[f"coco/annotations/instances_{part}2017.json"] = json.dumps(coco_document(numbers))
        for n in numbers:
            for place in (
                f"helmets/images/{part}",
                "VOC2007/JPEGImages",
                f"labelled/{part}",
                f"coco/{part}2017",
            ):
                files[f"{place}/{n}.jpg"] = jpeg(n)
            shape = {"label": PETS[n % 2], "points": TRIANGLE, "shape_type": "polygon"}
            files[f"labelled/{part}/{n}.json"] = json.dumps({"imagePath": f"{n}.jpg", "shapes": [shape]})
            files[f"helmets/labels/{part}/{n}.txt"] = f"{n % 2} 0.5 0.5 0.5 0.5\n"
            files[f"VOC2007/Annotations/{n}.xml"] = voc_xml(f"{n}.jpg", (PETS[n % 2], (4, 4, 60, 40), 0))
    write_files(folder, files)


def coco_document(numbers):
    outline = [value for point in TRIANGLE for value in point]
    shape = {"bbox": [4, 4, 56, 36], "iscrowd": 0, "segmentation": [outline]}
    return {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 64, "height": 48} for n in numbers],
        "annotations": [{"id": n + 1, "image_id": n, "category_id": n % 2 + 1, **shape} for n in numbers],
        "categories": [{"id": number, "name": name} for number, name in enumerate(PETS, 1)],
    }
