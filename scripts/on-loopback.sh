#!/usr/bin/env bash
# Runs a command in a network namespace that has only loopback, where the machine allows one.
# srun listens on every interface, whatever Slurm's configuration says.
set -euo pipefail
PATH=$PATH:/usr/sbin
command -v ip >/dev/null && unshare --net true 2>/dev/null || exec "$@"

# The resolver wants an address besides 127.0.0.1, and Slurm wants the host's own.
export ADDRESSES="127.0.0.2 $(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}')"
exec unshare --net bash -c '
    ip link set lo up
    for address in $ADDRESSES; do ip address replace "$address" dev lo; done
    exec "$@"' - "$@"
