#!/bin/sh
# Usage: install-peers.sh PYTHON
# Makes .tools/peers an environment with the other dataset formats that the benchmarks read.
set -eu
python=.tools/peers/bin/python

[ -x $python ] || "$1" -m venv .tools/peers
# The last two would bring torchvision, and with it gigabytes of CUDA, so their other needs are named here.
$python -m pip install -q torch==2.13.0 datasets transformers lightning-utilities boto3 requests tifffile obstore \
    brotli python-snappy zstd catalogue psutil -e .
$python -m pip install -q --no-deps litdata mosaicml-streaming
