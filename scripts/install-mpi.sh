#!/usr/bin/env bash
# Builds mpi4py and mpi4jax in the active environment, against its JAX and the mpicc on PATH.
set -euo pipefail

pip install --quiet 'mpi4py>=4' 'setuptools>=82.0.1' wheel nanobind
# An isolated or cached build would use the headers of another jaxlib, and break the CPU backend.
pip install --quiet --no-build-isolation --no-cache-dir --no-deps --force-reinstall \
    'mpi4jax>=0.9.1,<0.10'
