"""MindFormers' Trainer on our sets. All that it is told of the data is what `convert` printed."""

import json
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import mindformers
import mindspore
import yaml
from mindformers import MindFormerConfig, Trainer, build_context
from mindformers.modules.layers import RotaryEmbedding
from mindformers.pynative.config.config import TrainConfig
from mindformers.pynative.trainer.utils import _build_dataset
from mindformers.trainer.base_trainer import BaseTrainer
from mindformers.wrapper import MFTrainOneStepCell

import mrtool
from tests.trainers.stand_ins import UNPUBLISHED, stand_in_for

PYNATIVE = "# MindFormers in PyNative mode"
TINY_LLAMA = """
seed: 0
run_mode: train
use_legacy: True
output_dir: ./output
use_parallel: False
load_checkpoint: ""
context: {mode: 1, device_target: CPU}
trainer: {type: CausalLanguageModelingTrainer, model_name: llama}
runner_config: {epochs: 2, batch_size: 4, sink_mode: False, sink_size: 1}
runner_wrapper: {type: MFTrainOneStepCell, scale_sense: 1.0}
optimizer: {type: AdamW}
lr_schedule: {type: ConstantWarmUpLR, learning_rate: 0.005, warmup_steps: 0, total_steps: -1}
parallel_config: {data_parallel: 1, model_parallel: 1, pipeline_stage: 1, micro_batch_num: 1}
callbacks: []
model:
  arch: {type: LlamaForCausalLM}
  model_config:
    type: LlamaConfig
    vocab_size: 260
    hidden_size: 64
    num_layers: 2
    num_heads: 4
    fused_rms_norm: False
    use_flash_attention: False
    compute_dtype: float32
    layernorm_compute_type: float32
    softmax_compute_type: float32
    rotary_dtype: float32
    param_init_type: float32
"""


def printed(result, is_pynative=False):
    graph, _, pynative = "\n".join(result.trainer_config).partition(PYNATIVE)
    return yaml.safe_load(PYNATIVE + pynative if is_pynative else graph)


def with_lines(config, lines):
    """What the printed comment asks for: `train_dataset` is replaced, and the other keys are set."""
    for key, value in lines.items():
        is_section = isinstance(value, dict) and key not in ("train_dataset", "dataset_config")
        config[key] = with_lines(config.get(key) or {}, value) if is_section else value
    return config


def converted(schema):
    sums = [(a, b) for a in range(6) for b in range(10)]
    turns = [[("user", f"What is {a} plus {b}?"), ("assistant", f"That is {a + b}.")] for a, b in sums]
    records = ({"messages": [{"role": role, "content": text} for role, text in own]} for own in turns)
    Path("chats.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records), "ascii")
    source = mrtool.Text("chats.jsonl", "bytes", chat_template="chatml", seq_len=96)
    return mrtool.convert(source, f"chats-{schema}/a.mindrecord", schema=schema, workers=1)


def trainer_for(config, **options):
    Path("config.yaml").write_text(yaml.safe_dump(config), "utf-8")
    config = MindFormerConfig("config.yaml")
    build_context(config)
    return Trainer(config, **options)


class _Losses(mindspore.Callback):
    def __init__(self):
        self.values = []

    def on_train_step_end(self, run_context):
        self.values.append(float(run_context.original_args().net_outputs[0]))


def train_tiny_llama():
    """The losses of all steps. Three methods that need an Ascend chip are replaced, and none reads the data."""
    RotaryEmbedding.rotate_half = lambda _, x, swap: mindspore.ops.matmul(x, swap)
    MFTrainOneStepCell.start_overflow_check = lambda _, _loss, scale: (None, scale)
    MFTrainOneStepCell.get_overflow_status = lambda *_: mindspore.Tensor(False)
    config, losses = with_lines(yaml.safe_load(TINY_LLAMA), printed(converted("sft"))), _Losses()
    trainer_for(config, callbacks=losses).train()
    return losses.values


def shipped_configs():
    """The training configs of the current models, for graph mode and for PyNative mode."""
    folder = Path(mindformers.__file__).parents[1] / "configs"
    configs = {path.name: yaml.safe_load(path.read_bytes()) for path in sorted(folder.rglob("*.yaml"))}
    training = {name: config for name, config in configs.items() if "train_dataset" in config}
    graph = {name: config for name, config in training.items() if config.get("use_legacy") is False}
    return graph, {
        name: config for name, config in training.items() if "dataloader" in config["train_dataset"]
    }


def first_batch_in_graph_mode(config, result):
    """The Trainer runs until it would build the model. Only the devices and the checkpoint are taken away."""
    config = with_lines(config, printed(result))
    config.update(use_parallel=False, pretrained_model_dir=None, load_checkpoint="", output_dir="./output")
    config["auto_trans_ckpt"] = False
    config["context"] = {"mode": 1, "device_target": "CPU"}
    config["parallel_config"].update(data_parallel=1, model_parallel=1, pipeline_stage=1, micro_batch_num=1)
    config["parallel_config"].update(expert_parallel=1, use_seq_parallel=False)
    config["runner_config"]["sink_mode"] = False
    trainer = trainer_for(config)
    with (
        mock.patch.object(BaseTrainer, "create_network", side_effect=_ModelNeededError),
        suppress(_ModelNeededError),
    ):
        trainer.train()
    batch = next(trainer.trainer.train_dataset.create_dict_iterator(num_epochs=1, output_numpy=True))
    return batch, trainer.config.model.model_config.use_eod_attn_mask_compression


def first_batch_in_pynative_mode(config, result):
    """Its Trainer needs devices from the start, so its config and its loader are built, for one core."""
    Path("config.yaml").write_text(yaml.safe_dump(with_lines(config, printed(result, True))), "utf-8")
    config = TrainConfig.load_from_yaml("config.yaml")
    config.parallelism.data_parallel = config.train_dataset.num_parallel_workers = 1
    dataset = _build_dataset(config.train_dataset, config.parallelism, config.training.local_batch_size)
    batch = next(dataset.create_dict_iterator(num_epochs=1, output_numpy=True))
    return batch, config.model.use_eod_attn_mask_compression


class _ModelNeededError(Exception):
    pass


def results():
    packed = converted("mcore-sft-packed")
    with mrtool.open(packed.sets[0].paths[0]) as data:
        rows = [{name: values.tolist() for name, values in row.items()} for row in data]
    graph, pynative = shipped_configs()
    for configs, first_batch, code in (
        (graph, first_batch_in_graph_mode, "`Trainer.train`, until it builds the model"),
        (pynative, first_batch_in_pynative_mode, "PyNative's `TrainConfig` and loader"),
    ):
        for name, config in configs.items():
            batch, is_packed = first_batch(config, packed)
            assert {column: values[0].tolist() for column, values in batch.items()} in rows, name
            assert is_packed, name
        found = (
            f"in each of {len(configs)} shipped configs, the printed lines give our rows and packed attention"
        )
        yield "`mcore-sft-packed`", code, found
    # A process keeps the context of its first config, and this one is for another generation of models.
    with ProcessPoolExecutor(1, get_context("spawn"), stand_in_for, [UNPUBLISHED]) as pool:
        losses = pool.submit(train_tiny_llama).result()
    assert max(losses[-5:]) < losses[0] / 2, losses
    found = f"the loss fell from {losses[0]:.2f} to {losses[-1]:.2f} in {len(losses)} steps"
    yield "`sft`, from 60 conversations", "`Trainer.train`, with a legacy Llama of two layers", found
