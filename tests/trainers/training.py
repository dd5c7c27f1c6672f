"""MindFormers' Trainer on our sets. All that it is told of the data is what `convert` printed."""

import json
from pathlib import Path

import mindspore
import yaml
from mindformers import MindFormerConfig, Trainer, build_context
from mindformers.modules.layers import RotaryEmbedding
from mindformers.wrapper import MFTrainOneStepCell

import mrtool

PYNATIVE = "# MindFormers in PyNative mode"
TINY_LLAMA = """
seed: 0
run_mode: train
output_dir: ./output
use_parallel: False
load_checkpoint: ""
context: {mode: 1, device_target: CPU}
trainer: {type: CausalLanguageModelingTrainer, model_name: llama}
runner_config: {epochs: 3, batch_size: 4, sink_mode: False, sink_size: 1}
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
    source = mrtool.Text("chats.jsonl", "bytes", chat_template="chatml", seq_len=128)
    return mrtool.convert(source, f"chats-{schema}/a.mindrecord", schema=schema, workers=1)


def loaded(config):
    Path("config.yaml").write_text(yaml.safe_dump(config), "utf-8")
    return MindFormerConfig("config.yaml")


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
    config, losses = loaded(with_lines(yaml.safe_load(TINY_LLAMA), printed(converted("sft")))), _Losses()
    build_context(config)
    Trainer(config, callbacks=losses).train()
    return losses.values
