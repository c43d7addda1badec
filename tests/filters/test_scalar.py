import copy
import warnings

import numpy as np
import pytest
from signals import noise

import tapwise as tw

pytestmark = pytest.mark.filterwarnings("error")


def record(gain, samples, seed=0):
    x = noise(samples, seed)
    return x, gain * x + noise(samples, seed + 1000)


def test_three_samples_by_hand():
    f = tw.LogFilter(step=0.003, initial_log=1j)
    f.adapt([1, -0.5, 2], [-7, 3, -13])
    assert f.log == pytest.approx(-0.0690186927 + 1.0868208439j, rel=1e-9)
    assert f.weights == pytest.approx([np.exp(f.log)])


@pytest.mark.parametrize("start", [0.2, 0.3 + 1j])
def test_the_log_filter_is_equations_1_and_2_with_a_weight_for_each_layer(start):
    (x, d), layers, outputs = record(3, 400), np.array([2.0, -1.5, 0.25, 0.25]) * start, []
    for x_now, d_now in zip(x, d, strict=True):
        gain = np.exp(layers.sum())
        outputs.append(x_now * gain)
        layers += 0.001 * x_now * np.conj(gain) * (d_now - outputs[-1])
    output = tw.LogFilter(4, 0.001, initial_log=start).adapt(x, d).output
    assert np.iscomplexobj(output) == np.iscomplexobj(start)
    np.testing.assert_allclose(output, outputs, rtol=1e-10)


@pytest.mark.parametrize("start", [[0.5], [0.0, 1.0], [1.5, -0.5, 1j, 1.0]])
def test_the_product_filter_is_backpropagation(start):
    (x, d), factors, outputs = record(-2, 400), np.array(start), []
    for x_now, d_now in zip(x, d, strict=True):
        outputs.append(x_now * factors.prod())
        others = np.array([np.delete(factors, layer).prod() for layer in range(len(factors))])
        factors = factors + 0.005 * x_now * (d_now - outputs[-1]) * others.conj()
    f = tw.ProductFilter(len(start), 0.005, initial_factors=start)
    np.testing.assert_allclose(f.adapt(x, d).output, outputs, rtol=1e-9)
    np.testing.assert_allclose(f.factors, factors, rtol=1e-9)


def test_the_log_filter_is_the_product_filters_limit_in_depth():
    x, d = record(7, 200)
    limit = tw.LogFilter(initial_log=0.0).adapt(x, d, history=1).history
    gaps = []
    for layers in (10, 100, 1000):
        f = tw.ProductFilter(layers, 0.003 / layers, initial_factors=np.ones(layers))
        gaps.append(abs(f.adapt(x, d, history=1).history - limit).max())
    assert gaps[0] > 5 * gaps[1] > 25 * gaps[2]


@pytest.mark.parametrize("gain", [7, -7])
@pytest.mark.parametrize("make", [tw.LogFilter, tw.ProductFilter, lambda: tw.ProductFilter(5, 0.001)])
def test_the_default_start_reaches_both_signs(make, gain):
    f = make()
    f.adapt(*record(gain, 3000))
    assert f.weights == pytest.approx([gain], rel=0.15)
    assert f.status == "learning"


@pytest.mark.parametrize(
    ("f", "gain", "status"),
    [
        (tw.LogFilter(initial_log=0.0), -7, "wrong sign"),
        (tw.LogFilter(initial_log=np.pi * 1j), 7, "wrong sign"),
        (tw.LogFilter(initial_log=-20 + 1j), 7, "collapsed"),
        (tw.ProductFilter(4, 0.0005, initial_factors=[1, 1, 1, 1]), -7, "wrong sign"),
        (tw.ProductFilter(3, initial_factors=[0, 0, 1]), 7, "collapsed"),
    ],
)
def test_an_unreachable_gain_is_reported_once_at_the_same_sample_however_the_stream_is_cut(f, gain, status):
    (x, d), messages = record(gain, 600), []
    for size in (600, 7, 1):
        g = copy.deepcopy(f)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for start in range(0, len(x), size):
                g.adapt(x[start : start + size], d[start : start + size])
        assert [warning.category for warning in caught] == [tw.UnreachableGainWarning]
        assert g.status == copy.deepcopy(g).status == status
        messages.append(str(caught[0].message))
    assert len(set(messages)) == 1
    assert status in messages[0]


def test_a_collapse_after_an_overshoot_is_reported():
    f, (x, d) = tw.LogFilter(), record(7, 1500)
    x[700], d[700] = 5, -100
    with pytest.warns(tw.UnreachableGainWarning, match=r"after 768 samples.*collapsed"):
        f.adapt(x, d)


def test_a_later_change_of_sign_is_reported():
    f = tw.LogFilter()
    f.adapt(*record(7, 20_000))
    with pytest.warns(tw.UnreachableGainWarning):
        f.adapt(*record(-7, 2000))


@pytest.mark.parametrize("seed", range(5))
def test_a_plateau_that_ends_is_no_fault(seed):
    f = tw.LogFilter(initial_log=0.1j)
    gains = f.adapt(*record(-7, 2500, seed), history=1).history
    assert abs(gains[1000]) < 0.2
    assert gains[-1] == pytest.approx(-7, rel=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_noise_and_silence_raise_no_alarm(seed):
    for f in (tw.LogFilter(initial_log=0.0), tw.ProductFilter(initial_factors=[1, 1])):
        f.adapt(np.zeros(500), np.zeros(500))
        f.adapt(*record(0, 20_000, seed))
        assert f.status == "learning"


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("make", [tw.LogFilter, lambda: tw.ProductFilter(12)])
def test_divergence_names_the_step_and_leaves_finite_weights(make, dtype):
    f, (x, d) = make(), record(7, 100)
    with pytest.raises(tw.DivergenceError, match="lower step"):
        f.adapt((6000 * x).astype(dtype), (6000 * d).astype(dtype))
    assert np.isfinite(copy.deepcopy(f).weights).all()
    assert 0 < f.samples < 100


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tw.LogFilter(layers=0), "layers"),
        (lambda: tw.LogFilter(step=-1), "step"),
        (lambda: tw.LogFilter(initial_log=[1j, 1j]), "initial_log"),
        (lambda: tw.LogFilter(initial_log=1000), "initial_log"),
        (lambda: tw.ProductFilter(3, initial_factors=[1, 1]), "initial_factors"),
        (lambda: tw.ProductFilter(2, initial_factors=[1e200, 1e200]), "initial_factors"),
    ],
)
def test_impossible_settings_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
