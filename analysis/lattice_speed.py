"""Time `plan` and a very short run on each lattice, from the command line and from Python.

The run takes five steps of 32 samples and measures every default observable on 64. So this times
what a lattice costs before training pays: its geometry, its symmetries and compiling.
"""

import tempfile
import time
from pathlib import Path

from login_speed import seconds

import hpcnqs

SIDES = {"chain": (16, 100), "triangular": (4, 10), "honeycomb": (3, 7), "kagome": (2, 6)}
MODEL = 'model = {{ name = "heisenberg", lattice = "{}", L = {} }}\n'
SHORT = """
ansatz = { starts = ["neel"], scan = false }
sampling = { samples = 32, thermalise = 2 }
stages = [{ steps = 5 }]
measure = { samples = 64, lanczos = false }
"""

if __name__ == "__main__":
    for lattice, sides in SIDES.items():
        for L in sides:
            with tempfile.TemporaryDirectory() as scratch:
                config = Path(scratch, "config.toml")
                config.write_text(MODEL.format(lattice, L))
                plan = seconds("plan", config)
                config.write_text(MODEL.format(lattice, L) + SHORT)
                command, begun = (
                    seconds("run", config, "--out", f"{scratch}/a"),
                    time.process_time(),
                )
                hpcnqs.run(config, f"{scratch}/b", quiet=True)
                python = time.process_time() - begun
            print(f"{lattice} {L}: plan {plan:.1f} s, run {command:.0f} s, Python {python:.0f} s")
