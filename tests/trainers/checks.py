"""Our sets in the hands of MindFormers' own code. What each check expects is worked out from the input alone."""

import json
from pathlib import Path

import numpy as np
import yaml
from mindformers import MindFormerConfig
from mindformers.dataset import CausalLanguageModelDataset
from mindformers.dataset.blended_datasets import gpt_dataset, indexed_dataset
from mindformers.dataset.dataloader.hf_dataloader import _get_packed_data
from mindformers.dataset.handler import packing_handler
from mindformers.pynative.config.config import ParallelismConfig, TrainDatasetConfig
from mindformers.pynative.trainer.utils import _build_dataset

import mrtool
from mrtool.model.contracts import CONVERSATIONS, CURRENT, DOCUMENTS
from mrtool.model.schema_files import contracts

LENGTH, END, PAD, IGNORED, SHARDS = 256, 2, 1, -100, 3


class Checks:
    def __init__(self, count):
        random = np.random.default_rng(0)
        lengths = random.lognormal(3.8, 0.7, count).astype(int).clip(4, LENGTH - 1)
        # The first id of a record is its number, by which it is known again in a packed row.
        self.texts = [
            [3 + n, *random.integers(3, 60_000, size - 2).tolist(), END] for n, size in enumerate(lengths)
        ]
        self.labels = [[IGNORED] * (len(ids) // 2) + ids[len(ids) // 2 :] for ids in self.texts]
        records = ({"input_ids": ids, "labels": labels} for ids, labels in zip(self.texts, self.labels))
        Path("ids.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records), "ascii")

    def results(self):
        """For each check that passes: what we wrote, the code that took it, and what was found."""
        for name, contract in contracts(DOCUMENTS, CONVERSATIONS).items():
            yield f"`{name}`", *self._loaded(contract)
        yield "`mcore-sft-packed`", "`PackingHandler`'s functions and `_get_packed_data`", self._packed()
        yield "`mcore-pretrain` with `actual_seq_len`", "`GPTDataset`'s masks", self._pretraining_masks()
        yield "`export --format megatron`", "`IndexedDataset`, `IndexedDatasetBuilder`", self._exported()
        yield "`convert text` of `.idx` files", "`IndexedDatasetBuilder`", self._imported()

    def _convert(self, folder, schema, source="ids.jsonl", **options):
        drop = () if "sft" in str(schema) else "labels"
        text = mrtool.Text(source, seq_len=LENGTH, eos_id=END, pad_id=PAD, drop=drop, **options)
        return mrtool.convert(text, f"{folder}/a.mindrecord", schema=schema, shards=SHARDS, workers=1)

    def _loaded(self, contract):
        result = self._convert(contract.name, contract.name)
        expected = self._expected(contract, result)
        columns = list(result.schema)
        by_folder = {
            "data_loader": {"type": "MindDataset", "dataset_dir": contract.name},
            "input_columns": columns,
            "drop_remainder": True,
        }
        readings = [_in_graph_mode(by_folder)]
        graph, _, pynative = "\n".join(result.trainer_config).partition("# MindFormers in PyNative mode")
        if contract.models:
            readings.append(_in_graph_mode(yaml.safe_load(graph)["train_dataset"]))
        if contract.models == CURRENT:
            readings.append(_in_pynative_mode(yaml.safe_load(f"#{pynative}")["train_dataset"]))
        for rows in readings:
            assert sorted(rows) == sorted(expected), contract.name
        loaders = "`CausalLanguageModelDataset`" + ", PyNative's loader" * (contract.models == CURRENT)
        how = "by folder and by the printed YAML" if contract.models else "by folder"
        return loaders, f"all {len(expected):,} rows of {SHARDS} shards as expected, {how}"

    def _expected(self, contract, result):
        """Each row as a list of its columns."""
        stream = [token for ids in self.texts for token in ids]
        ones, positions = [1] * LENGTH, list(range(LENGTH))
        if contract.name == "pretrain":
            return [[stream[n : n + LENGTH + 1]] for n in range(0, len(stream) - LENGTH, LENGTH + 1)]
        if contract.name == "mcore-pretrain":
            starts = range(0, len(stream) - LENGTH, LENGTH)
            return [[stream[n : n + LENGTH], stream[n + 1 : n + LENGTH + 1], ones, positions] for n in starts]
        if contract.packed:
            return [self._packed_by_mindformers(row) for row in _rows(result)]
        return [_single_row(contract.name, ids, labels) for ids, labels in zip(self.texts, self.labels)]

    def _numbers_in(self, row):
        ids = row[0]
        return [ids[start] - 3 for start in [0, *sorted(set(row[-1]))[:-1]] if ids[start] != PAD]

    def _packed_by_mindformers(self, row):
        """Its packer is given the conversations of our row. It gives their last tokens its padding as a label."""
        config = packing_handler.PackingConfig(LENGTH, pad_token=PAD)
        packed = {name: [] for name in packing_handler.PackingHandler.output_columns}
        open_row = packing_handler._init_data(packed)
        for number in self._numbers_in(row):
            sample = {"input_ids": self.texts[number], "labels": self.labels[number]}
            packed, open_row = packing_handler._process_sample(sample, open_row, packed, config)
        [ids], [labels], [ends] = packing_handler._add_dataset(packed, open_row, config).values()
        labels = [IGNORED if label == PAD else label for label in labels]
        return [column.tolist() for column in _get_packed_data(ids, labels, ends, True, 128)]

    def _packed(self):
        rows = _rows(self._convert("packed", "mcore-sft-packed"))
        assert rows == list(map(self._packed_by_mindformers, rows))
        assert sorted(number for row in rows for number in self._numbers_in(row)) == list(
            range(len(self.texts))
        )
        padding = np.mean(np.array([row[0] for row in rows]) == PAD)
        return f"{len(self.texts):,} conversations, each once, in {len(rows):,} equal rows; {padding:.1%} padding"

    def _pretraining_masks(self):
        schema = mrtool.schemas()["mcore-pretrain"]
        schema["schema"]["actual_seq_len"] = {"type": "int32", "shape": [128]}
        rows = _rows(self._convert("masks", schema))
        for ids, _, loss_mask, positions, ends in rows:
            theirs = gpt_dataset._get_ltor_masks_and_position_ids(
                np.array(ids), END, True, True, False, False
            )
            assert [loss_mask, positions] == [column.tolist() for column in theirs[1:]]
            assert ends == gpt_dataset._get_eod_attention_mask(np.array(ids), END, 128).tolist()
        return f"equal `loss_mask`, `position_ids` and `actual_seq_len` in {len(rows):,} rows"

    def _exported(self):
        _build("theirs", np.int32, [[ids] for ids in self.texts])
        for name in ("pretrain", "mcore-pretrain"):
            self._convert(f"whole-{name}", name, keep_remainder=True)
            mrtool.export(f"whole-{name}", f"from-{name}", format="megatron")
            read = indexed_dataset.IndexedDataset(f"from-{name}")
            assert [read[number].tolist() for number in range(len(read))] == self.texts
            for suffix in (".bin", ".idx"):
                assert Path(f"from-{name}{suffix}").read_bytes() == Path(f"theirs{suffix}").read_bytes()
        return f"all {len(self.texts):,} documents read back; both files equal the builder's, byte for byte"

    def _imported(self):
        expected = _rows(self._convert("from-jsonl", "mcore-pretrain"))
        for dtype in (np.uint16, np.int32, np.int64):
            _build(dtype.__name__, dtype, [[ids[:2], ids[2:]] for ids in self.texts])
            result = self._convert(f"from-{dtype.__name__}", "mcore-pretrain", f"{dtype.__name__}.idx")
            assert _rows(result) == expected
        return "the same rows as from JSONL, for uint16, int32 and int64, with two sequences a document"


def _single_row(name, ids, labels):
    def padded(values, fill, longer=0):
        return values + [fill] * (LENGTH + longer - len(values))

    shifted = padded(labels[1:], IGNORED)
    return {
        "text": [padded(ids, PAD), padded([1] * len(ids), 0)],
        "gpt2": [padded([END, *ids], PAD), padded([1] * (len(ids) + 1), 0)],
        "sft": [padded(ids, PAD, 1), padded(labels, IGNORED, 1)],
        "sft-qwen2": [padded(ids, PAD, 1), padded(labels, IGNORED, 1), padded([1] * len(ids), 0, 1)],
        "sft-glm4": [padded(ids, PAD), shifted],
        "mcore-sft": [padded(ids, PAD), shifted, [int(n != IGNORED) for n in shifted], list(range(LENGTH))],
    }[name]


def _rows(result):
    with mrtool.open(result.sets[0].paths[0]) as data:
        return [[row[name].tolist() for name in result.schema] for row in data]


def _in_graph_mode(settings):
    """The batch size is what the Trainer copies here from its runner_config."""
    return _batches_of_one(CausalLanguageModelDataset(MindFormerConfig(**settings, batch_size=1)))


def _in_pynative_mode(settings):
    config = TrainDatasetConfig.from_dict({**settings, "num_parallel_workers": 1})
    parallelism = ParallelismConfig()
    parallelism.data_parallel = 1
    return _batches_of_one(_build_dataset(config, parallelism, 1))


def _batches_of_one(dataset):
    batches = list(dataset.create_tuple_iterator(num_epochs=1, output_numpy=True))
    assert {column.dtype for batch in batches for column in batch} == {np.dtype(np.int32)}
    return [[column[0].tolist() for column in batch] for batch in batches]


def _build(prefix, dtype, documents):
    builder = indexed_dataset.IndexedDatasetBuilder(f"{prefix}.bin", dtype)
    for sequences in documents:
        builder.add_document(np.concatenate(sequences).astype(dtype), list(map(len, sequences)))
    builder.finalize(f"{prefix}.idx")
