"""One command as one Slurm job, for those that compute and keep nothing in a run's folder."""

import secrets
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpcnqs.cluster import slurm
from hpcnqs.cluster.requests import Requests
from hpcnqs.cluster.site import Site
from hpcnqs.config.user_code import UserCode
from hpcnqs.store import files

_BYTES = 8 * 2**30  # enough for the largest sector that is summed or diagonalised


def submit(words: Sequence[str], site: Site, script_only: bool) -> str:
    """Queue `hpcnqs WORDS` on one node. Returns what to tell the user."""
    folder = Path("hpcnqs-jobs", f"{words[0]}-{secrets.token_hex(2)}").resolve()
    requests = Requests(site, folder, UserCode(), needs_slurm=not script_only)
    resources = site.resources(0).model_copy(update={"nodes": 1})
    if "gres" not in resources.sbatch:  # or else it counts the GPUs, each of which needs a task
        one = {"tasks_per_node": 1, "gpus_per_node": min(resources.gpus_per_node, 1)}
        resources = resources.model_copy(update=one)
    script = requests.script_for(folder, requests.with_memory(resources, _BYTES))
    script = replace(script, name=f"hpcnqs-{words[0]}")
    output = "output.json" if "--json" in words else "output.txt"
    command = f'"$python" -P -m hpcnqs {shlex.join(words)} >"$batch/{output}"'
    text = "\n".join(["#!/bin/bash", *script.directives(), "", *script.setting_up(), command, ""])
    if not requests.is_for_elsewhere:
        slurm.check(text)
    with files.explaining(f"cannot write in {folder.parent}"):
        files.make_folder(folder)
        files.replace(folder / "job.sbatch", text.encode(), durable=False)
    if script_only:
        return shlex.join(["sbatch", str(script.folder / "job.sbatch")])
    number, _ = slurm.sbatch(str(folder / "job.sbatch"))
    return f"job {number} will write {folder / output}, and its log beside that"
