#!/bin/sh
# Usage: install-trainers.sh PYTHON [MINDSPORE]
# With a requirement for MindSpore, it makes .tools/trainers an environment with MindFormers and what that needs.
# Without, it puts only MindFormers' own package into .tools/trainers-quick, to be run by PYTHON.
set -eu
. scripts/environments.sh
mindformers=mindformers==2.1.0

if [ $# = 1 ]; then
    begin_install .tools/trainers-quick
    "$1" -m pip install -q --no-deps --no-compile --target .tools/trainers-quick "$mindformers"
else
    begin_install .tools/trainers "$2"
    "$1" -m venv .tools/trainers
    # Its own list asks for hyper-parallel, which PyPI lacks.
    .tools/trainers/bin/python -m pip install -q "$2" "numpy<2" datasets deprecated ftfy jieba \
        jinja2 mindpet==1.0.4 opencv-python-headless pyyaml regex rouge_chinese safetensors sentencepiece \
        setproctitle tensorboardX tiktoken transformers
    .tools/trainers/bin/python -m pip install -q --no-deps "$mindformers"
    # The extras come last and without a constraint, as a user would add them to a cloud image.
    .tools/trainers/bin/python -m pip install -q ".[all]"
    # The checks import the checkout, and must not find an older copy of it.
    .tools/trainers/bin/python -m pip uninstall -qy mrtool
fi
finish_install
