"""What writes the stored runs of tests/data. Never remake those of a released format.

`python -m tests.store.make_fixtures format DIR` writes format-N and format-N-levels, for today's N.
`... kinds DIR` wrote format-1-kinds, under the release of that format.
"""

import os
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp

import hpcnqs
from hpcnqs.cluster.batch import END, Batch, Slot
from hpcnqs.config import read
from hpcnqs.config.user_code import UserCode
from hpcnqs.runner.session import Session
from hpcnqs.store import files
from hpcnqs.store.campaign import Campaign
from hpcnqs.sweeps.tasks import tasks
from tests import support

SHORT = {
    "precision": "float64",
    "sampling": {"samples": 25, "thermalise": 5},
    "stages": [{"steps": 6}],
    "measure": {"samples": 256},
}
MAGNET = {"model": {"L": 4, "J": 0.8}, "sector": {"sz": 6}}
ISING = {"model": {"name": "ising", "L": 3, "h": 1.0}}
VIT, CORRELATOR = {"layers": 1, "dim": 4, "heads": 2}, {"order": 2, "dim": 2}
UNIT = {"name": "single-layer", "activation": "cosh"}


def summed(exact):
    return {"sampling": SHORT["sampling"] | {"exact": exact}}


KINDS = {
    "vit-summed": SHORT | MAGNET | {"ansatz": VIT} | summed(True),
    "correlator-summed": SHORT | ISING | {"ansatz": CORRELATOR},
    "correlator-sampled": SHORT | ISING | {"ansatz": CORRELATOR} | summed(False),
    "single-layer-summed": SHORT | ISING | {"ansatz": UNIT},
    "single-layer-sampled": SHORT | ISING | {"ansatz": UNIT} | summed(False),
    "winding": SHORT
    | {"model": {"name": "toric-code", "L": 2, "h": 0.2}, "ansatz": CORRELATOR}
    | {"stages": [{"steps": 1}, {"steps": 5, "symmetry": ["winding"]}]},
    "passed": SHORT | {"model": {"L": 4}, "sector": {"sz": 6}},
}
SWEEP = """
precision = "float64"
model = { name = "ising", L = 3 }
ansatz = { order = 2, dim = 2 }
stages = [{ steps = 4 }]
sweep = { grid = { "model.h" = [1.0, 2.0] }, chain = ["model.h"] }
"""


class Field(nn.Module):
    @nn.compact
    def __call__(self, spins):
        field = self.param("field", nn.initializers.normal(0.1), (16, 2), float)
        return jnp.log(jnp.cosh(spins @ field)).sum(axis=-1)


def objects(kind):
    if kind != "passed":
        return {}
    import netket as nk

    hilbert = nk.hilbert.Spin(0.5, 16)
    H = nk.operator.Heisenberg(hilbert, nk.graph.Square(4), 0.25, sign_rule=False)
    return {"hamiltonian": H, "module": Field()}


def only_the_newest(folder):
    newest = sorted(folder.glob("*.h5"))[-1]
    for file in set(folder.iterdir()) - {newest}:
        file.unlink()


def of_this_format(data):
    """A sweep with a cancelled and a finished run, and a run of two levels that was changed."""
    out = data / f"format-{files.FORMAT_VERSION}"
    _, saved = support.with_checkpoints(support.run, out / "finished", {"measure.hidden": 8})
    name, content = saved[7]
    (out / "stopped").mkdir()
    (out / "stopped" / name).write_bytes(content)
    (task,) = tasks(read(support.TINY, {"measure.hidden": 8}), None)
    campaign, stopped = Campaign(out), replace(task, name="stopped", base=".")
    campaign.add({"stopped": task.entry(), "finished": task.entry()})
    slot = Slot(batch := Batch.create(campaign, [stopped], UserCode(), will_move=True), 0)
    batch.mark("submitted")
    slot.write(END, state="stopped", reason="cancelled", reached=[0, 6, 0], idle=[], stalls=0)
    slot.file("log").write_text("job 1: stopped: cancelled\n")

    levels = out.with_name(f"{out.name}-levels") / "finished"
    for changes in ({}, {"sampling.samples": 30}):
        hpcnqs.run(support.DATA / "tiny-levels.toml", levels, changes, quiet=True)
    for folder in (out / "finished", levels):
        only_the_newest(folder)


def kinds(out):
    pause = Session.pause

    def stopping(session):
        if session.record.state.step == 3:
            os.kill(os.getpid(), signal.SIGUSR1)
        pause(session)

    for kind, config in KINDS.items():
        stopped, finished = out / kind / "stopped", out / kind / "finished"
        Session.pause = stopping
        try:
            hpcnqs.run(config, stopped, quiet=True, **objects(kind))
        except hpcnqs.Stopped:
            Session.pause = pause
        shutil.copytree(stopped, finished)
        hpcnqs.run(config, finished, quiet=True, **objects(kind))
        only_the_newest(stopped)
        only_the_newest(finished)


if __name__ == "__main__":
    {"format": of_this_format, "kinds": kinds}[sys.argv[1]](Path(sys.argv[2]))
