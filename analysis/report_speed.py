"""Time a report, without UMAP, on 500 runs copied from a finished sweep: report_speed.py SWEEP

Each round of copies gets its own couplings, so that no two runs are averaged into one.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import hpcnqs
from hpcnqs.store.folder import Folder

if __name__ == "__main__":
    runs = [path.parent for path in sorted(Path(sys.argv[1]).glob("*/result.h5"))]
    with tempfile.TemporaryDirectory() as scratch:
        for number, run in zip(range(500), itertools.cycle(runs)):
            record, copy = Folder(run).last_result(), Folder(Path(scratch, "sweep", str(number)))
            record.config["model"]["J"] += number // len(runs) / 1000
            with copy.claimed():
                copy.save_result(record)
        start = time.perf_counter()
        made = hpcnqs.report(Path(scratch, "sweep"), Path(scratch, "report"), umap=False)
        seconds = time.perf_counter() - start
    print(f"{made['fits']} fits and {len(made['figures'])} figures in {seconds:.1f} s")
