"""The decision to requeue, where a real Slurm would take too many starts to show it."""

import pytest

from hpcnqs.cluster import requeue, slurm
from hpcnqs.cluster.batch import PHASE, Batch, Slot
from hpcnqs.config import read
from hpcnqs.config.user_code import UserCode
from hpcnqs.errors import RunError
from hpcnqs.store.campaign import Campaign
from hpcnqs.sweeps.tasks import tasks
from tests import support


@pytest.fixture
def ending(tmp_path, monkeypatch):
    """Ends one start of a job that saves nothing. The controller times out every other call."""
    slot, calls = (
        Slot(Batch.create(Campaign(tmp_path), tasks(read(support.TINY), None), UserCode()), 0),
        [],
    )

    def output(*command):
        calls.append(command)
        if len(calls) % 2:
            raise RunError("Socket timed out")
        return "7|RUNNING|None|/"

    def end(phase, status=1):
        slot.write(PHASE, phase=phase, reason="why")
        state = requeue.conclude(slot, status)
        assert (calls[-1] == ("scontrol", "requeue", "7")) == (state == "queued")
        assert slot.note("end")["reason"].endswith("why")
        return state

    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(slurm, "output", output)
    monkeypatch.setattr(requeue, "_PAUSES", (0,))
    return end


@pytest.mark.parametrize(
    "phases", [["failed"], ["stopped"] * 8, ["crashed", "stopped", "stopped", "running", "crashed"]]
)
def test_a_run_that_gets_nowhere_stops_with_its_reason(ending, phases):
    assert [ending(phase) for phase in phases] == ["queued"] * (len(phases) - 1) + ["failed"]


def test_a_step_that_never_began_is_requeued_although_srun_exits_with_0(ending):
    assert ending(None, status=0) == "queued"
