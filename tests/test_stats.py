import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hpcnqs.vmc import stats


@given(arrays(float, st.integers(2, 40), elements=st.floats(-100, 100)))
def test_the_jackknife_of_a_mean_is_its_standard_error(values):
    mean, error = stats.jackknife(values[:, None], np.ones(len(values)), lambda m: m[..., 0])
    assert mean == pytest.approx(values.mean(), abs=1e-9)
    assert error == pytest.approx(values.std(ddof=1) / np.sqrt(len(values)), abs=1e-9)


def test_errors_of_a_ratio_cover_however_long_the_autocorrelation():
    random, covered = np.random.default_rng(0), []
    for _ in range(500):
        chains = scipy.signal.lfilter([0.1], [1, -0.97], random.normal(size=(2, 64, 50)))
        sums = stats.bin_by_chain((chains + [[[2]], [[4]]] * np.ones(1)).sum(axis=2).T, 32)
        mean, error = stats.jackknife(sums, np.full(32, 100), lambda m: m[..., 0] / m[..., 1])
        covered.append(abs(mean - 0.5) < error)
    assert np.mean(covered) == pytest.approx(0.68, abs=0.06)
