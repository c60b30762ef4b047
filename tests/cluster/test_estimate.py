"""The allocation request."""

import pytest

from hpcnqs.calculation import cost, planning
from hpcnqs.calculation.remaining import measuring_flops
from hpcnqs.cli import allocation
from hpcnqs.cluster.estimate import estimate
from hpcnqs.cluster.site import Site
from hpcnqs.config import read
from hpcnqs.parallel import cards
from hpcnqs.store.campaign import Campaign
from hpcnqs.store.folder import Folder
from hpcnqs.sweeps.tasks import tasks
from tests import support

PAPER = support.ROOT / "workflows" / "paper.toml"
H100 = Site(gpus_per_node=1, card="h100")
ONLY_STEPS = [
    "stages=[{steps=1e4, symmetry=['rotation', 'reflection']}]",
    "measure={samples=2, lanczos=false}",
]
SEEDS = "sweep.grid.seed=[0, 1, 2]"


def default(L):
    return {"model": {"L": L, "J": 0.8}}


@pytest.mark.parametrize(
    ("config", "settings", "site", "seconds"),
    [
        (PAPER, ONLY_STEPS, H100, 47_000),
        (default(10), [], H100, 131),
        (default(4), [], Site(), 60),
        (default(6), [], Site(), 5 * 60),
        (default(8), [], Site(), 21 * 60),
    ],
)
def test_the_range_holds_the_times_in_the_manual(config, settings, site, seconds):
    low, high = estimate(read(config, settings), site)["runs"][0]["hours_range"]
    assert low < seconds / 3600 < high


def test_another_card_costs_by_its_published_peaks_and_sizes_add_up():
    request = read(support.ROOT / "workflows" / "table-1.toml")
    site = Site(link_gb_per_second=1e9)
    fast, slow = (estimate(request, site.on_card(card)) for card in ("H100", "a100-80"))
    assert slow["gpu_hours"] / fast["gpu_hours"] == pytest.approx(2.37, rel=0.01)
    assert slow["node_hours_range"] == pytest.approx([x / 4 for x in slow["gpu_hours_range"]])
    assert [size["count"] for size in slow["sizes"]] == [3, 3, 3, 3, 3, 1, 1]
    assert sum(size["gpu_hours"] for size in slow["sizes"]) == pytest.approx(slow["gpu_hours"])
    shown = allocation.plan(slow, every_run=False)
    assert "17 run(s) on A100-80" in shown and "L=6" not in shown


@pytest.mark.parametrize(
    ("text", "card"),
    [("NVIDIA A100-SXM4-80GB", "a100-80"), ("A100", "a100-40"), ("NVIDIA GH200", "gh200")],
)
def test_a_card_is_known_by_its_drivers_name(text, card):
    assert cards.named_in(text) == card


@pytest.fixture
def begun(tmp_path):
    """Of three runs, one has finished in an hour of an H100, and one has stopped."""
    campaign, wanted = Campaign(tmp_path), tasks(read(support.TINY, [SEEDS]), None)
    campaign.add({task.name: task.entry() for task in wanted})
    config = planning.plan(read(support.TINY), None).config
    steps = enumerate(cost.steps_by_stage(config))
    training = sum(n * cost.flops(config, cost.step(config, stage, 1), 0) for stage, n in steps)
    for task, state in zip(wanted, ("finished", "stopped"), strict=False):
        record = Folder(support.DATA / "format-4" / state).newest()[0]
        record.config, record.given, record.flops = task.config, task.given, training
        record.seconds, record.devices = 3600, {"gpus": 1, "cores": 8}
        record.versions |= {"device": "NVIDIA H100 80GB HBM3", "ranks": 1}
        with (folder := campaign.folder(task.name)).claimed():
            (folder.save_result if record.outcome else folder.save)(record)
    measuring = measuring_flops(config, 0)
    return tmp_path, measuring / (training + measuring)


def test_only_what_remains_is_costed_at_the_rate_that_runs_had(begun):
    out, measuring = begun
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    found = estimate(read(support.TINY, [SEEDS]), Site(), out)
    finished, stopped, fresh = (run["gpu_hours"] for run in found["runs"])
    assert (finished, fresh) == (0, pytest.approx(1))
    assert measuring < stopped < 0.9
    assert found["spent"]["gpu_hours"] == 2
    on_another = estimate(read(support.TINY, [SEEDS]), Site(gpus_per_node=1, card="a100-80"), out)
    assert on_another["runs"][2]["gpu_hours"] == pytest.approx((67 / 19.5 * 3350 / 2039) ** 0.5)
    longer = estimate(read(support.TINY, [SEEDS, "stages.-1.steps=12"]), Site(), out)
    assert measuring < longer["runs"][0]["gpu_hours"] < 1
    assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before


def test_the_disk_is_a_little_more_than_a_run_takes():
    result = support.DATA / "format-4" / "finished" / "result.h5"
    planned = estimate(read(Folder(result).newest()[0].config), Site())["disk_bytes"]
    assert 1 < planned / (3 * result.stat().st_size) < 3
