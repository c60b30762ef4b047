import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcnqs import InputError
from hpcnqs.config import read
from hpcnqs.sweeps.tasks import tasks
from hpcnqs.sweeps.where import Where

SHAPES = [
    {"model.extent": [3, 3], "sector.sz": 0.5},
    {"model.extent": [3, 3], "sector.sz": 1.5},
    {"model.periods": [[3, 1], [-1, 3]]},
]
SWEEP = {"cases": SHAPES, "grid": {"model.J2": [0.0, 0.25]}}
TASKS = tasks(read({"model": {"name": "heisenberg"}, "sweep": SWEEP}), None)
CONFIGS = {task.name: task.config for task in TASKS}


@pytest.mark.parametrize(
    ("conditions", "numbers"),
    [
        (["model.j2=0"], [0, 2, 4]),
        (["sz=0.5,1.5", "J2=0.25"], [1, 3]),
        (["sz=0.5", "sector.sz=0"], [0, 1, 4, 5]),
        (["extent=3,3"], [0, 1, 2, 3]),
        (["periods=[[3, 1], [-1, 3]]", "lattice=Square"], [4, 5]),
    ],
)
def test_keys_narrow_and_values_widen(conditions, numbers):
    assert Where(conditions).among(CONFIGS) == [TASKS[n].name for n in numbers]


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("J2", "write KEY=VALUE"),
        ("J2=0.3", "model.J2 is 0.0, 0.25"),
        ("model.L=4", "no point has this key"),
        ("samples=256", "say which of sampling.samples, measure.samples"),
    ],
)
def test_a_condition_that_picks_nothing_says_why(condition, words):
    with pytest.raises(InputError, match=words):
        Where([condition]).among(CONFIGS)


@given(st.text(max_size=20))
def test_any_text_picks_or_is_refused(text):
    try:
        assert Where([f"J2={text}"]).among(CONFIGS)
    except InputError as error:
        assert "--where" in str(error)


def test_a_picked_point_brings_the_chain_that_it_grows_from():
    sweep = {"grid": {"model.J": [0.7, 0.8, 0.9], "seed": [0, 1]}, "chain": "model.J"}
    every = tasks(read({"model": {"L": 4}, "sweep": sweep}), None)
    picked = Where(["J=0.8", "seed=1"]).tasks(every, None)
    assert [task.name for task in picked] == ["J=0.7_seed=1", "J=0.8_seed=1"]
