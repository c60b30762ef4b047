"""Time the login-node commands on 2,000 copies of a finished run: login_speed.py RUN"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "hpcnqs", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sweep = Path(scratch)
        for runs in (1, 2000):
            for seed in range(runs):
                shutil.copytree(sys.argv[1], sweep / f"seed={seed}", dirs_exist_ok=True)
            for command in (["status"], ["status", "--json"], ["collect"]):
                print(f"{runs} run(s), {' '.join(command)}: {seconds(*command, sweep):.2f} s")
    config = Path(__file__).parent.parent / "workflows" / "sweep.toml"
    print(f"plan: {seconds('plan', config):.2f} s")
