#!/usr/bin/env bash
# Installs hpcnqs, finds the 4×4 ground state, and prints it beside the exact one.
set -euo pipefail
source "$(dirname "$0")/environment.sh"

echo "installing hpcnqs into $VENV" >&2
pip install --quiet --editable .
hpcnqs run hpcnqs/workflows/quickstart.toml --out runs/quickstart >/dev/null
hpcnqs show runs/quickstart --exact
