"""`make trainers`: MindFormers' own loaders and Trainer on our sets. It writes the table of docs/tested.md.

With `--quick` the input is small, nothing is written, and MindFormers needs none of its own requirements.
"""

import importlib.metadata
import logging
import os
import sys
import tempfile

from scripts.doc_blocks import replace_block, table
from tests.trainers.stand_ins import UNPUBLISHED, stand_in_for

REQUIREMENTS = ["cv2", "datasets", "deprecated", "ftfy", "jieba", "mindpet", "regex", "rouge_chinese"]
REQUIREMENTS += ["setproctitle", "tensorboardX", "tiktoken", "tokenizers", "transformers"]
EXTRAS = [
    "boto3",
    "google.protobuf",
    "google_crc32c",
    "huggingface_hub",
    "jinja2",
    "openpyxl",
    "pyarrow.parquet",
]
EXTRAS += ["pycocotools.mask", "ray", "sentencepiece", "tokenizers", "zstandard"]


def check_extras():
    """They were installed after MindFormers, and must work beside the NumPy that it needs."""
    assert importlib.metadata.version("numpy").startswith("1.")
    for module in EXTRAS:
        importlib.import_module(module)
    return "The extra `all`", "Its environment", "every library imports, and NumPy is still 1.x"


def main(is_quick):
    stand_in_for(UNPUBLISHED + REQUIREMENTS * is_quick)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        # MindFormers writes its logs to the current folder.
        os.chdir(folder)
        from tests.trainers.checks import Checks

        found = list(Checks(100 if is_quick else 3000).results())
        if not is_quick:
            from tests.trainers import training

            found += [*training.results(), check_extras()]
    results = table(["What mrtool made", "MindFormers' code", "Result"], found)
    print(results)
    if not is_quick:
        versions = [importlib.metadata.version(name) for name in ("mindformers", "mindspore")]
        heading = "With MindFormers {} on MindSpore {}:".format(*versions)
        replace_block("tested.md", "trainers", f"{heading}\n\n{results}")


if __name__ == "__main__":
    main("--quick" in sys.argv)
