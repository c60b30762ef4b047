#!/usr/bin/env bash
# Installs all that the tests need, Open MPI included, and runs them. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"

headers=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
if ! { command -v mpirun && command -v mpicc && command -v g++ && ls "$headers/Python.h"; } &>/dev/null; then
    debian_install openmpi-bin libopenmpi-dev openssh-client g++ python3-dev
fi
pip install --quiet --editable '.[dev]'

jaxlib=$(python -c 'from importlib.metadata import version; print(version("jaxlib"))')
built="$VENV/mpi4jax-built-for-jaxlib-$jaxlib"
if [ ! -e "$built" ]; then
    # An empty CUDA_PATH keeps the build away from an nvcc that has no toolkit.
    mkdir -p "$VENV/no-cuda"
    CUDA_PATH=${CUDA_PATH:-$(realpath "$VENV/no-cuda")} scripts/install-mpi.sh
    touch "$built"
fi

HPCNQS_TEST_ALL=1 pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
