#!/bin/bash
# Task i runs entry i of tasks.json. Edit the resources freely, and submit with
# sbatch. Keep --chdir: hpcnqs finds its jobs in the queue by it.
#SBATCH --job-name=sweep
#SBATCH --partition=gpu
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --gres=gpu:4
#SBATCH --time=1-00:00:00
#SBATCH --signal=USR2@600
#SBATCH --chdir=/scratch/me/sweep/jobs/0001-5e1f
#SBATCH --output=%a.log
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --array=0-11%8

cd /scratch/me
batch=/scratch/me/sweep/jobs/0001-5e1f

rm -f "$batch/${SLURM_ARRAY_TASK_ID:-0}.setup"
setup_failed() {
    [ ${#BASH_SOURCE[@]} -le 2 ] || return 0
    echo "the site file's setup failed with status $1 at: $2" |
        tee "$batch/${SLURM_ARRAY_TASK_ID:-0}.setup" >&2
    exit 1
}
trap 'setup_failed $? "$BASH_COMMAND"' ERR
# module load openmpi cuda
python=/scratch/me/venv/bin/python
trap - ERR
set +eu

srun=(srun --kill-on-bad-exit --export=ALL "--cpus-per-task=${SLURM_CPUS_PER_TASK:-1}")
export HPCNQS_STALL_SECONDS=1200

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

launch -m hpcnqs.cli.job run "$batch"
conclude $?
