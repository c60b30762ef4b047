"""Put on a job's PYTHONPATH, this makes real mishaps strike at a chosen moment.

The file MISHAPS lists `action@n`, of which each start of the job uses up one. It strikes the last
task of an array, inside rank 0's n-th checkpoint, or while its interpreter starts if n is 0.
`dawdle` slows every checkpoint, and is never used up.

No checkpoint ends while a warning is on its way, so that a fast machine cannot outrun it.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

env = os.environ


def warn():
    array = env.get("SLURM_ARRAY_JOB_ID")
    job = f"{array}_{env['SLURM_ARRAY_TASK_ID']}" if array else env["SLURM_JOB_ID"]
    subprocess.run(["scancel", "--signal=USR2", job], check=True)


def await_warning():
    while not warned and signal.SIGUSR2 not in signal.sigpending():
        time.sleep(0.01)


def noting(number, handler, install=signal.signal):
    def handle(*arguments):
        warned.append(number)
        handler(*arguments)

    return install(number, handle if number == signal.SIGUSR2 and callable(handler) else handler)


def hang():
    print("hanging", flush=True)
    time.sleep(600)


ACTIONS = {
    "warn": warn,
    "warn-soon": threading.Timer(0.3, warn).start,
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": hang,
}
mishaps = Path(env["MISHAPS"]).read_text().split()
is_rank_0 = "SLURM_STEP_ID" in env and env["SLURM_PROCID"] == "0"
is_last = env.get("SLURM_ARRAY_TASK_ID") == env.get("SLURM_ARRAY_TASK_MAX")

if mishaps and is_rank_0 and is_last and "-m" in sys.orig_argv:
    action, moment = mishaps[0].split("@")
    saves, warned, fsync = 0, [], os.fsync

    def strike():
        Path(env["MISHAPS"]).write_text(" ".join(mishaps[1:]))
        ACTIONS[action]()
        if action == "warn":
            await_warning()

    def counting(descriptor):
        global saves
        fsync(descriptor)
        if Path(f"/dev/fd/{descriptor}").is_file():
            saves += 1
            if action == "dawdle":
                time.sleep(1)
            elif saves == int(moment):
                strike()
            elif action == "warn-soon" and saves > int(moment):
                await_warning()

    os.fsync, signal.signal = counting, noting
    if moment == "0" and action in ACTIONS:
        strike()
