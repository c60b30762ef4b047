"""The shell of a job, which both launchers share."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcnqs.cluster.site import STALL_VARIABLE, Resources

LAUNCH, CONCLUDE = "launch", "conclude $?"
_AS_MANY_CPUS = '"--cpus-per-task=${SLURM_CPUS_PER_TASK:-1}"'  # srun may not inherit the job's
# Python may be among what has failed to load, so the shell itself must tell. Lines in a file that
# `setup` sources count only through the status of `source`.
_WATCH_SETUP = """
rm -f "$batch/${SLURM_ARRAY_TASK_ID:-0}.setup"
setup_failed() {
    [ ${#BASH_SOURCE[@]} -le 2 ] || return 0
    echo "the site file's setup failed with status $1 at: $2" |
        tee "$batch/${SLURM_ARRAY_TASK_ID:-0}.setup" >&2
    exit 1
}
trap 'setup_failed $? "$BASH_COMMAND"' ERR
"""
_FUNCTIONS = """
# The open folder stays in reach if the sweep is renamed while this job runs.
here=$batch
exec {held}<"$batch" && here=/dev/fd/$held

# Starts Python once a rank. Signals wait until hpcnqs can handle them: they would kill a starting
# interpreter. A step that never began is tried again, since after a node failure a stale PMIx
# socket blocks the requeued job's first step.
launch() {
    local note="$here/${SLURM_ARRAY_TASK_ID:-0}.said" status=1
    rm -f "$note"
    for _ in 1 2 3; do
        [ -d "$batch" ] || break
        "${srun[@]}" "$python" -ISc 'import os, signal as s, sys
s.pthread_sigmask(s.SIG_BLOCK, {s.SIGUSR1, s.SIGUSR2})
os.execv(sys.executable, [sys.executable, "-P", *sys.argv[1:]])' "$@"
        status=$?
        [ -e "$note" ] || [ -n "$ending" ] && break
    done
    return $status
}

# Records the outcome, and requeues this one task if it should go on.
conclude() { "$python" -P -m hpcnqs.cli.job conclude "$here" "$1"; }

# On TERM, give the ranks ten seconds to save, and then conclude before Slurm's KILL comes.
ending=
trap 'ending=yes' TERM
alive() { kill -0 $$ 2>/dev/null; }
(trap 'sleep 10; alive && conclude 143; exit' TERM; while alive; do sleep 1; done) &
"""


@dataclass(frozen=True)
class Script:
    """Without `python` and `submitted_in` it is for another machine, which has its own."""

    folder: Path  # the batch's
    tasks: int
    at_once: int
    resources: Resources
    python: str | None
    submitted_in: Path | None
    name: str = ""  # by default, that of the sweep

    def options(self) -> dict[str, Any]:
        name = {"job-name": self.name or self.folder.resolve().parent.parent.name}
        return (
            name
            | self.resources.options()
            | {
                "chdir": str(self.folder),
                "output": "%a.log" if self.tasks > 1 else "0.log",
                "open-mode": "append",
            }
            | ({} if "no-requeue" in self.resources.options() else {"requeue": True})
        )

    def setting_up(self) -> list[str]:
        """Up to where `$python` can be started."""
        here = shlex.quote(str(self.submitted_in)) if self.submitted_in else '"$SLURM_SUBMIT_DIR"'
        anchor = "" if self.folder.is_absolute() else '"$PWD"/'
        return [
            f"cd {here}",
            f"batch={anchor}{shlex.quote(str(self.folder))}",
            *_WATCH_SETUP.splitlines(),
            *self.resources.setup,
            f"python={shlex.quote(self.python) if self.python else '$(command -v python)'}",
            "trap - ERR",
            "set +eu",
            "",
        ]

    def before(self) -> list[str]:
        return [
            *self.setting_up(),
            f"srun=({shlex.join(self._srun())} {_AS_MANY_CPUS})",
            f"export {STALL_VARIABLE}={self.resources.stall_seconds}",
            *_FUNCTIONS.splitlines(),
        ]

    def _srun(self) -> list[str]:
        options = self.resources.srun_options().items()
        own = (f"--{key}" if value is True else f"--{key}={value}" for key, value in options)
        return ["srun", "--kill-on-bad-exit", "--export=ALL", *own]

    def directives(self) -> list[str]:
        array = {"array": f"0-{self.tasks - 1}%{self.at_once}"} if self.tasks > 1 else {}
        return [
            f"#SBATCH --{key}" if value is True else f"#SBATCH --{key}={_directive(value)}"
            for key, value in (self.options() | array).items()
        ]

    def text(self) -> str:
        return "\n".join(
            [
                "#!/bin/bash",
                "# Task i runs entry i of tasks.json. Edit the resources freely, and submit with",
                "# sbatch. Keep --chdir: hpcnqs finds its jobs in the queue by it.",
                *self.directives(),
                "",
                *self.before(),
                "",
                f'{LAUNCH} -m hpcnqs.cli.job run "$batch"',
                CONCLUDE,
                "",
            ]
        )


def _directive(value: Any) -> str:
    """sbatch takes quotes as a shell does, but a backslash escapes inside them too."""
    return shlex.quote(str(value).replace("\\", "\\\\"))
