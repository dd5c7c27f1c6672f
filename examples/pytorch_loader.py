"""Train a small PyTorch classifier from the same files, with no MindSpore installed.

mrtool convert mnist /usr/share/datasets/fashion-mnist -o fashion.mindrecord
python examples/pytorch_loader.py fashion_train.mindrecord fashion_test.mindrecord
"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

import mrtool


def main(train, test):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 256), nn.ReLU(), nn.Linear(256, 10))
    optimizer = torch.optim.Adam(net.parameters())
    for batch in DataLoader(mrtool.open(train), batch_size=64, shuffle=True, num_workers=2):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(batch["image"] / 255), batch["label"].long()).backward()
        optimizer.step()
    with torch.no_grad():
        hits = [
            net(b["image"] / 255).argmax(1) == b["label"]
            for b in DataLoader(mrtool.open(test), batch_size=500)
        ]
    print(f"epoch 1: test accuracy {torch.cat(hits).float().mean():.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
