"""When a stage ends, which start is kept, and what the default recipe is. Nothing is trained."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcnqs import InputError
from hpcnqs.calculation import cost
from hpcnqs.parallel.comm import Comm
from hpcnqs.solver import trials, trust
from hpcnqs.solver.plateau import has_stopped_gaining, is_beaten
from hpcnqs.store.records import HISTORY, Record, TrainingState
from tests import support


def default(L=6, **tables):
    return support.config(source={"model": {"L": L, "J": 0.8}} | tables)


def state_with(energy, variance, prior="neel"):
    steps = len(energy)
    history = {name: np.zeros(steps) for name in HISTORY}
    history |= {"energy": energy, "variance": variance, "energy_error": np.full(steps, 1e-3)}
    return TrainingState(prior, {}, np.ones((2, 36)), step=steps, stage=0, history=history)


def last_step(energy, variance, least_gain=0.2, parameters_a_row=1):
    for steps in range(1, len(energy) + 1):
        state = state_with(energy[:steps], variance[:steps])
        if has_stopped_gaining(state, least_gain, 1.0, parameters_a_row):
            return steps
    return None


@given(st.integers(0, 2**16))
def test_a_stage_goes_on_while_the_variance_or_the_energy_falls(seed):
    random, t = np.random.default_rng(seed), np.arange(1, 201)
    noise, scatter = 0.01 * random.normal(size=200), np.exp(0.1 * random.normal(size=200))
    assert last_step(noise, scatter / t) is None
    assert last_step(noise - 0.002 * t, scatter) is None
    assert 60 <= last_step(noise, scatter) <= 100


def test_many_parameters_delay_the_end_and_an_eigenstate_ends_at_once():
    flat = np.ones(300)
    assert last_step(flat, flat, parameters_a_row=20) == 240
    assert last_step(flat, flat, least_gain=0) is None
    assert last_step(flat, 1e-9 * flat, least_gain=0, parameters_a_row=20) == 10


def test_a_stage_that_ends_at_its_most_steps_is_a_doubt_until_the_run_is_extended():
    def doubts(*steps, variance=1e-3):
        state = state_with(np.zeros(sum(steps)), np.full(sum(steps), variance))
        state.history["stage"] = np.repeat(range(4), steps)
        return trust._cut_short(default(), state)

    assert "stage 3 was still gaining" in doubts(100, 100, 1000, 60)[0]
    assert doubts(100, 100, 990, 60) == doubts(100, 100, 1000, 1000) == []
    assert doubts(100, 100, 1000, 60, variance=1e-5) == []


@pytest.mark.parametrize(
    ("steps", "above", "variance", "beaten"),
    [(60, 0.3, 0.2, True), (60, 0.3, 0.5, False), (50, 0.3, 0.2, False), (60, 1e-3, 0, False)],
)
def test_a_state_is_beaten_once_neither_its_variance_nor_noise_can_save_it(
    steps, above, variance, beaten
):
    best = state_with(np.zeros(200), np.zeros(200))
    assert is_beaten(state_with(np.full(steps, above), np.full(steps, variance)), best, 1) == beaten


@pytest.mark.parametrize("gap", [0.25, 0.5])
@pytest.mark.parametrize("crossing", [30, 60, 90])
def test_a_state_on_its_way_down_from_an_excited_level_is_never_beaten(gap, crossing):
    best = state_with(np.full(200, 0.4 * gap), np.zeros(200))
    excited = 1 / (1 + np.exp(0.2 * gap * (np.arange(200) - crossing)))  # its weight
    energy, variance = gap * excited, gap**2 * excited * (1 - excited)
    assert not any(is_beaten(state_with(energy[:n], variance[:n]), best, 1) for n in range(1, 200))


def compete(monkeypatch, config, heats, ends, contested=False):
    """The starts that get the whole recipe and the one that is kept, if training went like this."""
    whole_recipes = []

    def run_stages(problem, session, until):
        prior = session.record.state.prior
        energy, variance = heats[prior]
        if until == config.steps:
            if session.record.state.step == until:
                return
            whole_recipes.append(prior)
            energy = ends.get(prior, energy)
        state = state_with(np.full(until, energy), np.full(until, variance), prior)
        state.characters = {"reflection": "-1" if "second" in prior else "1"}
        state.contested = ["reflection"] * (
            contested and (config.heats_are_projected or until == config.steps)
        )
        session.record.state = state

    def fresh_state(problem, prior):
        return state_with(np.zeros(0), np.zeros(0), prior)

    monkeypatch.setattr(trials, "run_stages", run_stages)
    monkeypatch.setattr(trials, "fresh_state", fresh_state)
    first, *others = config.priors()
    record = Record({}, [], {}, 0, fresh_state(None, first), untried=others, is_heat=True)
    trials.optimise(
        SimpleNamespace(config=config), SimpleNamespace(record=record, note=print, comm=Comm())
    )
    assert record.best is record.leader is None
    return whole_recipes, record.state.prior


@pytest.mark.parametrize(
    ("end", "trained", "kept"), [(-13.52, ["neel"], "neel"), (-13.48, ["neel", "bonds"], "bonds")]
)
def test_near_a_crossing_the_lower_end_is_kept_whichever_led(monkeypatch, end, trained, kept):
    """The dimer state is exact after its heat, when the other is still far above its level."""
    heats = {
        "neel": (-13.45, 0.3),
        "neel-2": (-13.4, 0.3),
        "stripes": (-13, 1),
        "bonds": (-13.5, 0),
    }
    assert compete(monkeypatch, default(), heats, {"neel": end}) == (trained, kept)


@pytest.mark.parametrize(
    "own", [{}, {"stages": [{"steps": 600}, {"steps": 200, "symmetry": ["reflection"]}]}], ids=str
)
def test_a_contested_character_is_trained_with_both_values(monkeypatch, own):
    """The lower level has the larger variance, and so the worse heat. So it is on 6×6."""
    second = "neel, second reflection"
    heats = {"neel": (-13.461, 0.22), second: (-13.378, 0.36), "bonds": (-13.0, 0)}
    ends = {"neel": -13.55, second: -13.58}
    config = default(ansatz={"starts": ["neel", "bonds"]}, **own)
    assert compete(monkeypatch, config, heats, ends, contested=True) == (["neel", second], second)


@pytest.mark.parametrize(
    ("tables", "name"),
    [
        ({}, "pairing"),
        ({"model": {"name": "j1-j2", "L": 8, "J2": 0.5}}, "pairing"),
        ({"ansatz": {"determinants": 2}}, "pairing"),
        ({"ansatz": {"layers": 2}}, "vit"),
        ({"ansatz": {"prior": "marshall"}}, "vit"),
        ({"measure": {"hidden": 10}}, "vit"),
        ({"model": {"name": "ising", "L": 6, "h": 1.0}}, "vit"),
    ],
    ids=str,
)
def test_the_default_is_the_pairing_state_unless_the_config_needs_the_vit(tables, name):
    assert default(**tables).ansatz.name == name


@pytest.mark.parametrize(
    ("sector", "symmetric"),
    [
        ({}, True),
        ({"sz": 1, "momentum": [0, 1]}, True),
        ({"momentum": [0, 1]}, False),
        ({"sz": 1, "characters": {"rotation": 1}}, False),
    ],
    ids=str,
)
def test_the_total_spin_is_fixed_only_where_the_lowest_level_has_it(sector, symmetric):
    config = default(sector=sector)
    assert config.ansatz.symmetric == symmetric
    assert ("spin-flip" in config.generators()) == (not symmetric and "sz" not in sector)


def test_the_recipe_follows_the_scale_of_the_couplings():
    one, ten = (default(model={"name": "heisenberg", "L": 6, "J": J}) for J in (1.0, 10.0))
    assert one.optimizer.rate.start == pytest.approx(10 * ten.optimizer.rate.start)
    assert (one.ansatz, one.stages) == (ten.ansatz, ten.stages)


def test_the_rate_falls_only_in_the_last_stage():
    config = default()
    rate, last = config.optimizer.rate, config.stages[-1].steps
    assert rate.at(0) == pytest.approx(rate.at(config.steps - last))
    assert rate.at(config.steps) == pytest.approx(rate.end)
    assert rate.at(config.steps - last // 2) == pytest.approx((rate.start + rate.end) / 2)


@pytest.mark.parametrize("ansatz", [{}, {"name": "pairing-vit", "layers": 8, "dim": 72}], ids=str)
def test_l_18_fits_one_card_of_40_gb(ansatz):
    assert cost.memory(default(18, ansatz=ansatz), ranks=1).total < 30e9


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"ansatz": {"cell": 4}}, "ansatz.cell.*2, 6 along x"),
        ({"ansatz": {"cell": 2}, "sector": {"momentum": [0, 1]}}, "ansatz.cell.* 6 along y"),
        ({"ansatz": {"starts": ["nel"]}}, "ansatz.starts.0.*neel"),
        ({"ansatz": {"name": "pairing", "prior": "marshall"}}, "ansatz.prior"),
        ({"ansatz": {"name": "pairing"}, "model": {"name": "ising", "L": 4, "h": 1.0}}, "Sz"),
        ({"stages": [{"steps": 1, "ansatz": {"cell": 2}}]}, "stages.0.ansatz: the last stage"),
        ({"stages": [{"steps": 1, "ansatz": {"cel": 2}}, {"steps": 1}]}, "ansatz.cel.*cell"),
        ({"stages": [{"steps": 1, "ansatz": {"cell": 3}}, {"steps": 1}]}, "stages.0.ansatz.cell"),
        ({"stages": [{"steps": 1, "ansatz": {"determinants": 9}}, {"steps": 1}]}, "cannot grow"),
        ({"stages": [{"steps": 1, "least_gain": 2}]}, "stages.0.least_gain"),
    ],
    ids=str,
)
def test_bad_input_names_its_cause(tables, cause):
    with pytest.raises(InputError, match=cause):
        default(**tables)
