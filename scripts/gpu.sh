#!/usr/bin/env bash
# On one NVIDIA GPU: the numerical tests, then the benchmark at the ViT paper's size.
set -euo pipefail
source "$(dirname "$0")/environment.sh"

python -c 'import sys; sys.version_info >= (3, 12) or sys.exit("error: tachys needs Python 3.12")'
pip install --quiet --editable '.[cuda,dev]' tachys
python -c 'import sys, hpcnqs.parallel.device; hpcnqs.parallel.device.on_cpu() and sys.exit("error: JAX finds no GPU")'
pytest -m 'not slow and not mpi' tests/ansatz tests/vmc tests/runner
python analysis/benchmark.py paper
