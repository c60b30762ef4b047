import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcnqs import InputError
from hpcnqs.calculation import planning
from hpcnqs.cluster.estimate import estimate
from hpcnqs.cluster.site import Site
from hpcnqs.config import read
from hpcnqs.lattices.symmetry import Group
from hpcnqs.store.campaign import Campaign
from hpcnqs.sweeps import points as sweep
from hpcnqs.sweeps.tasks import tasks

BASE = {"model": {"L": 4, "J": 0.8}}


def points(table, *overrides):
    return sweep.points(read(BASE | {"sweep": table}, overrides))


def test_cases_and_grid_multiply_into_readable_names():
    cases = [{"model.L": 6, "ansatz": {"layers": 2}}, {"model.L": 16, "ansatz": {"layers": 8}}]
    found = tasks(read(BASE | {"sweep": {"cases": cases, "grid": {"model.j": [0.76, 0.8]}}}), None)
    assert found[-1].name == "L=16_J=0.8_layers=8"
    assert [(t.config["ansatz"]["layers"], t.config["model"]["J"]) for t in found] == [
        (layers, J) for layers in (2, 8) for J in (0.76, 0.8)
    ]


def test_lists_and_stages_can_be_swept():
    grid = {"sector.momentum": [[0, 1]], "stages.-1.steps": [7]}
    (task,) = tasks(read(BASE | {"sweep": {"grid": grid}}), None)
    assert task.name == "momentum=0,1_stages.-1.steps=7"
    assert task.config["stages"][-1]["steps"] == 7


def test_a_chain_grows_along_its_first_key_that_has_an_earlier_value():
    grid = {"model.L": [6, 8], "ansatz.layers": [2, 4]}
    assert {
        p.name: p.after for p in points({"grid": grid, "chain": ["ansatz.layers", "model.L"]})
    } == {
        "L=6_layers=2": None,
        "L=6_layers=4": "L=6_layers=2",
        "L=8_layers=2": "L=6_layers=2",
        "L=8_layers=4": "L=8_layers=2",
    }


def test_a_chain_over_cases_links_like_with_like():
    cases = [{"model.L": L, "seed": seed} for L in (6, 8) for seed in (0, 1)]
    found = points({"cases": cases, "chain": "model.L"})
    assert [point.after for point in found] == [None, None, "L=6_seed=0", "L=6_seed=1"]


def test_a_chain_over_cases_keeps_the_physics_before_the_method():
    small = {"model.L": 4, "ansatz.layers": 2}
    cases = [
        small,
        small | {"model.L": 6, "sampling.samples": 64},
        {"model.L": 6, "ansatz.layers": 4},
    ]
    found = points({"cases": cases, "chain": "ansatz.layers"})
    assert found[2].after == found[1].name


def test_a_case_can_empty_a_table():
    base = BASE | {"sector": {"characters": {"rotation": -1}}}
    found = tasks(read(base | {"sweep": {"cases": [{}, {"sector.characters": {}}]}}), None)
    assert [task.config["sector"]["characters"] for task in found] == [{"rotation": "-1"}, {}]


def test_a_point_keeps_its_folder_through_later_edits(tmp_path):
    def names(table, *overrides):
        found = tasks(read(BASE | {"sweep": table}, overrides), campaign)
        campaign.add({task.name: task.entry() for task in found})
        return [task.name for task in found]

    campaign, equal = Campaign(tmp_path), {"cases": [{}, {"ansatz.determinants": 2}]}
    assert names(equal) == names(equal) == ["base"]
    more = equal | {"grid": {"seed": [0, 1]}}
    assert (
        names(more)
        == names(more, "stages.-1.steps=999", "measure.samples=99")
        == ["base", "seed=1"]
    )


def test_set_pins_a_swept_key():
    found = points({"grid": {"model.L": [6, 8], "seed": [0, 1]}, "chain": "model.L"}, "model.L=4")
    assert [(p.name, p.after, p.request.given["model"]["L"]) for p in found] == [
        ("L=4_seed=0", None, 4),
        ("L=4_seed=1", None, 4),
    ]


@given(st.lists(st.text(max_size=200), min_size=1, max_size=5, unique=True))
def test_any_text_gives_distinct_plain_folder_names(values):
    names = [point.name for point in points({"grid": {"start.run": values}})]
    assert len(set(names)) == len(values)
    assert all(name.isascii() and "/" not in name and len(name) < 200 for name in names)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"grids": {}}, "did you mean 'grid'"),
        ({"grid": {"model.L": 6}}, "needs a list"),
        ({"grid": {"model.L": []}}, "needs a list"),
        ({"grid": {"model.K": [1]}}, "model.k: not a key"),
        ({"grid": {"seed": [0]}, "cases": [{"seed": 1}]}, "both in the grid and in a case"),
        ({"grid": {"seed": [0, 1]}, "chain": "model.L"}, "not swept"),
        ({"grid": {"seed": [0, 1]}, "chain": "seed"}, "independent"),
        ({"grid": {"model.L": [8, 6]}, "chain": "model.L"}, "Valid choices: 8×8, or more"),
        ({"grid": {"model.L": [8, 6], "ansatz.name": ["vit"]}, "chain": "model.L"}, "8 or more"),
        ({"grid": {"ansatz.prior": ["dimer", "none"]}, "chain": "ansatz.prior"}, "auto, dimer"),
        ({"grid": {key: list(range(1000)) for key in "abc"}}, "1,000,000,000 points.*5,000"),
    ],
)
def test_a_bad_sweep_names_its_fault(table, words):
    with pytest.raises(InputError, match=words):
        tasks(read(BASE | {"sweep": table}), None)


def test_each_point_is_resolved_once_and_its_groups_are_shared(monkeypatch):
    def count(owner, name):
        calls, original = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a: calls.append(name) or original(*a))
        return calls

    resolved, grouped = count(planning, "resolve"), count(Group, "adding")
    grid = {"model.L": [8, 10], "seed": list(range(50))}
    estimate(read(BASE | {"sweep": {"grid": grid, "chain": "model.L"}}), Site())
    assert len(resolved) == 100
    assert len(grouped) < 50  # for two sizes, where each point would need more than ten
