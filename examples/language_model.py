"""Train a tiny transformer in MindSpore on packed text.

mrtool convert text a.txt -o a.mindrecord --tokenizer bytes --schema pretrain --seq-len 64 --split train=0.95,val=0.05
python examples/language_model.py a_train.mindrecord a_val.mindrecord
"""

import argparse
from itertools import islice

import mindspore as ms
import numpy as np
from mindspore import nn, ops

import mrtool

WIDTH, HEADS = 96, 4


class Block(nn.Cell):
    def __init__(self, length):
        super().__init__()
        self.before_attention, self.before_mlp = nn.LayerNorm([WIDTH]), nn.LayerNorm([WIDTH])
        self.project, self.merge = nn.Dense(WIDTH, 3 * WIDTH), nn.Dense(WIDTH, WIDTH)
        self.mlp = nn.SequentialCell(nn.Dense(WIDTH, 4 * WIDTH), nn.ReLU(), nn.Dense(4 * WIDTH, WIDTH))
        self.future = ms.Tensor(np.triu(np.full((length, length), -1e9, np.float32), 1))

    def construct(self, x):
        heads = self.project(self.before_attention(x)).reshape(*x.shape[:2], 3 * HEADS, -1).swapaxes(1, 2)
        query, key, value = ops.split(heads, HEADS, 1)
        weights = ops.softmax(query @ key.swapaxes(2, 3) / (WIDTH // HEADS) ** 0.5 + self.future, -1)
        x = x + self.merge((weights @ value).swapaxes(1, 2).reshape(x.shape))
        return x + self.mlp(self.before_mlp(x))


class Model(nn.Cell):
    def __init__(self, vocabulary, length):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, WIDTH)
        self.places = ms.Parameter(ms.common.initializer.initializer("normal", [length, WIDTH]))
        self.layers = nn.SequentialCell(
            Block(length), Block(length), nn.LayerNorm([WIDTH]), nn.Dense(WIDTH, vocabulary)
        )

    def construct(self, ids):
        """The loss and the accuracy. A row holds seq_len + 1 ids, so that each input has a next one."""
        targets = ids[:, 1:].reshape(-1)
        logits = self.layers(self.embed(ids[:, :-1]) + self.places).reshape(len(targets), -1)
        return ops.cross_entropy(logits, targets), (logits.argmax(1) == targets).astype(ms.float32).mean()


def batches(data, epochs):
    for epoch in range(epochs):
        for batch in data.batches(32, shuffle=True, seed=epoch, drop_last=True, fields=["input_ids"]):
            yield ms.Tensor(batch["input_ids"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("val")
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()

    ms.set_seed(0)
    data = mrtool.open(options.train)
    model = Model(data.metadata["tokenizer"]["vocab_size"], data.schema["input_ids"]["shape"][0] - 1)
    optimizer = nn.Adam(model.trainable_params(), 3e-3)
    gradients = ms.value_and_grad(model, None, optimizer.parameters, has_aux=True)

    def report(step):
        loss, accuracy = np.mean(
            [[float(x) for x in model(ids)] for ids in batches(mrtool.open(options.val), 1)], axis=0
        )
        print(f"step {step}: validation loss {loss:.3f}, next-token accuracy {accuracy:.4f}", flush=True)

    report(0)
    for ids in islice(batches(data, options.steps), options.steps):
        optimizer(gradients(ids)[1])
    report(options.steps)


if __name__ == "__main__":
    main()
