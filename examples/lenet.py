"""Train LeNet-5 in MindSpore on Fashion-MNIST.

mrtool convert mnist /usr/share/datasets/fashion-mnist -o fashion.mindrecord
python examples/lenet.py fashion_train.mindrecord fashion_test.mindrecord
"""

import argparse
import time
from itertools import islice

import mindspore as ms
import numpy as np
from mindspore import nn

import mrtool


def from_mrtool(path, size, seed):
    return mrtool.open(path).batches(size, shuffle=True, seed=seed)


def from_mind_dataset(path, size, _seed):
    data = mrtool.mindspore_dataset(path, shuffle=True, num_parallel_workers=1)
    return data.batch(size).create_dict_iterator(num_epochs=1, output_numpy=True)


def tensors(batches):
    for batch in batches:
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
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--rows", type=int, help="use only about this many rows of each set")
    parser.add_argument("--mind-dataset", action="store_true", help="read with MindSpore's own loader")
    options = parser.parse_args()
    load = from_mind_dataset if options.mind_dataset else from_mrtool
    steps = options.rows and -(-options.rows // options.batch_size)

    ms.set_seed(0)
    net, loss = lenet(), nn.CrossEntropyLoss()
    optimizer = nn.Adam(net.trainable_params(), 2e-3)
    gradients = ms.value_and_grad(
        lambda images, labels: loss(net(images), labels), None, optimizer.parameters
    )
    for epoch in range(1, options.epochs + 1):
        started = time.perf_counter()
        for images, labels in tensors(islice(load(options.train, options.batch_size, epoch), steps)):
            optimizer(gradients(images, labels)[1])
        hits = [
            net(x).asnumpy().argmax(1) == y.asnumpy()
            for x, y in tensors(islice(load(options.test, options.batch_size, 0), steps))
        ]
        seconds = time.perf_counter() - started
        print(
            f"epoch {epoch}: test accuracy {np.concatenate(hits).mean():.4f} in {seconds:.1f} s", flush=True
        )


if __name__ == "__main__":
    main()
