"""Runs on another platform: `read_back.py SET...` prints what MindDataset reads there, and the versions."""

import hashlib
import json
import platform
import sys

import mindspore
import numpy as np

from tests.support.judge import mind_dataset


def digests(path):
    found = {"image": hashlib.sha256(), "label": hashlib.sha256()}
    for batch in mind_dataset(path).batch(1000).create_dict_iterator(num_epochs=1, output_numpy=True):
        for name, digest in found.items():
            digest.update(np.ascontiguousarray(batch[name]))
    return {name: digest.hexdigest() for name, digest in found.items()}


if __name__ == "__main__":
    answer = {
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "mindspore": mindspore.__version__,
        "digests": [digests(path) for path in sys.argv[1:]],
    }
    print(json.dumps(answer))
