"""Train LeNet-5 in MindSpore on Fashion-MNIST.

mrtool convert mnist /usr/share/datasets/fashion-mnist -o fashion.mindrecord
python examples/lenet.py fashion_train.mindrecord fashion_test.mindrecord
"""

import argparse

import mindspore as ms
import numpy as np
from mindspore import nn

import mrtool


def batches(path, rows, shuffle):
    data = mrtool.mindspore_dataset(path, shuffle=shuffle, num_samples=rows, num_parallel_workers=1)
    for batch in data.batch(128).create_dict_iterator(num_epochs=1, output_numpy=True):
        # Pixels are stored as int32 [height, width, 1].
        images = batch["image"].transpose(0, 3, 1, 2).astype(np.float32) / 255
        yield ms.Tensor(images), ms.Tensor(batch["label"])


def lenet():
    return nn.SequentialCell(
        nn.Conv2d(1, 6, 5, has_bias=True), nn.ReLU(), nn.MaxPool2d(2, 2),
        nn.Conv2d(6, 16, 5, pad_mode="valid", has_bias=True), nn.ReLU(), nn.MaxPool2d(2, 2),
        nn.Flatten(), nn.Dense(400, 120), nn.ReLU(), nn.Dense(120, 84), nn.ReLU(), nn.Dense(84, 10),
    )  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--rows", type=int, help="use only this many rows of each set")
    options = parser.parse_args()

    ms.set_seed(0)
    net, loss = lenet(), nn.CrossEntropyLoss()
    optimizer = nn.Adam(net.trainable_params(), 2e-3)
    gradients = ms.value_and_grad(
        lambda images, labels: loss(net(images), labels), None, optimizer.parameters
    )
    for epoch in range(1, options.epochs + 1):
        for images, labels in batches(options.train, options.rows, shuffle=True):
            optimizer(gradients(images, labels)[1])
        hits = [
            net(x).asnumpy().argmax(1) == y.asnumpy()
            for x, y in batches(options.test, options.rows, shuffle=False)
        ]
        print(f"epoch {epoch}: test accuracy {np.concatenate(hits).mean():.4f}", flush=True)


if __name__ == "__main__":
    main()
