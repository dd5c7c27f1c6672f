"""Train a small PyTorch classifier from the same files, with no MindSpore installed.

mrtool convert mnist /usr/share/datasets/fashion-mnist -o fashion.mindrecord
python examples/pytorch_loader.py fashion_train.mindrecord fashion_test.mindrecord
"""

import argparse
import time

import torch
from torch import nn
from torch.utils.data import DataLoader

import mrtool


def from_batches(path):
    for columns in mrtool.open(path).batches(64, shuffle=True, seed=0):
        yield {name: torch.from_numpy(column) for name, column in columns.items()}


def from_data_loader(path):
    """Workers pay where each row needs work of its own, such as decoding a JPEG."""
    return DataLoader(mrtool.open(path), batch_size=64, shuffle=True, num_workers=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--data-loader", action="store_true", help="read through PyTorch's DataLoader")
    options = parser.parse_args()
    load = from_data_loader if options.data_loader else from_batches

    torch.manual_seed(0)
    net = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 256), nn.ReLU(), nn.Linear(256, 10))
    optimizer = torch.optim.Adam(net.parameters())
    started = time.perf_counter()
    for batch in load(options.train):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(batch["image"] / 255), batch["label"].long()).backward()
        optimizer.step()
    with torch.no_grad():
        hits = [net(b["image"] / 255).argmax(1) == b["label"] for b in load(options.test)]
    print(
        f"epoch 1: test accuracy {torch.cat(hits).float().mean():.4f} in {time.perf_counter() - started:.1f} s"
    )


if __name__ == "__main__":
    main()
