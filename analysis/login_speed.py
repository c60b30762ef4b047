"""Time the login-node commands on sweeps of copies of a finished run: login_speed.py RUN"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder


def seconds(*arguments: str | Path) -> float:
    """Of the processor, for the program and for the system."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "hpcnqs", *arguments], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    record = Folder(sys.argv[1]).newest()[0]
    entry = {"config": record.config, "given": record.given, "after": None}
    with tempfile.TemporaryDirectory(dir=Path(sys.argv[1]).parent.parent) as scratch:
        sweep, made = Campaign(scratch), 0
        for runs in (1, 500, 2000, 5000):
            names, made = [f"seed={seed}" for seed in range(made, runs)], runs
            for name in names:
                shutil.copytree(sys.argv[1], sweep.path / name, copy_function=os.link)
            sweep.add(dict.fromkeys(names, entry))
            export = ["export", f"{scratch}/export.h5"]
            for name, *rest in (["status"], ["status", "--json"], ["collect"], export):
                print(f"{runs} run(s)", name, *rest, f"{seconds(name, scratch, *rest):.2f} s")
    config = Path(__file__).parent.parent / "workflows" / "sweep.toml"
    print(f"plan: {seconds('plan', config):.2f} s")
