"""The contract of every filter. The suite finds each public filter, and checks each trait or its refusal."""

import copy
import itertools
import pickle
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import nmse_db, noise, through
from stages import run_stages

import tapwise as tw

# Some checks feed a one-tap filter a gain that it cannot reach. Its own tests cover the warning.
pytestmark = pytest.mark.filterwarnings("ignore::tapwise.UnreachableGainWarning")


class Example(NamedTuple):
    make: Callable[..., tw.Filter]  # takes the number of channels on each side
    path: tuple[float, ...] = (0.8, -0.4, 0.2)  # one that it can learn
    samples: int = 3000  # and in how long


EXAMPLES = {
    "LMS": Example(lambda channels=1: tw.LMS(5, step=0.02)),
    "NLMS": Example(lambda channels=1: tw.NLMS(19)),
    "NLMS with a delay": Example(lambda channels=1: tw.NLMS(4, delay=2, bias=True), (0, 0, 0.8, -0.4)),
    "RLS": Example(lambda channels=1: tw.RLS(11, forgetting=0.99)),
    "RLS looking ahead": Example(lambda channels=1: tw.RLS(12, delay=-5, bias=True)),
    "AffineProjection": Example(lambda channels=1: tw.AffineProjection(6)),
    "IPNLMS": Example(lambda channels=1: tw.IPNLMS(9)),
    "FIRFilter": Example(
        lambda channels=1: tw.FIRFilter(7, rule=tw.Gradient(loss="log-cosh", vary="mathews", leakage=1e-5))
    ),
    "FrequencyDomainFilter": Example(lambda channels=1: tw.FrequencyDomainFilter(41, block=18)),
    "EchoCanceller": Example(lambda channels=1: tw.EchoCanceller(8000, tail=0.064), samples=16000),
    "LogFilter": Example(lambda channels=1: tw.LogFilter(2, step=0.02), (0.8,)),
    "LogFilter with real weights": Example(
        lambda channels=1: tw.LogFilter(step=0.05, initial_log=0.0, delay=1), (0, 0.6)
    ),
    "ProductFilter": Example(lambda channels=1: tw.ProductFilter(3, step=0.02), (-0.8,)),
    "WienerHammerstein": Example(lambda channels=1: tw.WienerHammerstein((2, 3), branches=channels), samples=6000),
    "StateSpace": Example(lambda channels=1: tw.StateSpace(2 * channels, 1, starts=3), samples=6000),
    "Committee": Example(lambda channels=1: tw.Committee([tw.NLMS(5), tw.RLS(4)], [0.3, 0.7], delay=-1)),
    "FIRNetwork": Example(
        lambda channels=1: tw.FIRNetwork((channels, 2, channels), (4, 2), delay=-1, starts=3), samples=6000
    ),
}


@pytest.fixture(params=EXAMPLES, scope="module")
def example(request):
    return EXAMPLES[request.param]


def record(example, dtype=float, channels=None):
    x = noise(example.samples if channels is None else (example.samples, channels), dtype=dtype)
    mixed = x if channels is None else x + 0.7 * x[:, ::-1]
    return x, through(example.path, mixed).astype(dtype)


def flat(weights):
    return np.concatenate([np.ravel(layer) for layer in (weights if isinstance(weights, tuple) else [weights])])


def settled_db(f, x, d):
    error = f.adapt(x, d).error
    return nmse_db(error[-len(d) // 6 :], d[-len(d) // 6 :])


def assert_same_future(f, g, x, d):
    np.testing.assert_allclose(f.adapt(x, d).error, g.adapt(x, d).error, atol=1e-9)
    assert f.samples == g.samples


def test_every_public_filter_has_an_example():
    public = {getattr(tw, name) for name in tw.__all__}
    filters = {item for item in public if isinstance(item, type) and issubclass(item, tw.Filter)} - {tw.Filter}
    assert filters == {type(example.make()) for example in EXAMPLES.values()}


# Signals


def test_it_learns_and_error_is_target_less_output(example):
    f, (x, d) = example.make(), record(example)
    output, error = f.adapt(x, d)
    late = np.r_[np.zeros(f.latency), d][: len(d)]
    np.testing.assert_allclose(output + error, late, atol=1e-12)
    assert nmse_db(error[-500:], d[-500:]) < -25
    assert f.samples == len(x)


def test_lists_strided_read_only_and_integer_signals_are_plain_arrays(example):
    x, d = (np.round(2 * signal[:600]) for signal in record(example))
    expected = example.make().adapt(x.copy(), d.copy()).error
    frozen = x.copy()
    frozen.flags.writeable = False
    for form in (x.tolist(), np.repeat(x, 2)[::2], frozen, x.astype(np.int16), x.astype(">f8")):
        f = example.make()
        error = np.r_[f.adapt(form[:300], d[:300]).error, f.adapt(form[300:], d[300:]).error]
        np.testing.assert_allclose(error, expected, atol=1e-9)


def test_results_have_the_targets_shape(example):
    f = example.make()
    assert np.shape(f.adapt(0.5, 0.25).output) == np.shape(f.adapt(0.5, 0.25).error) == np.shape(f.filter(0.5)) == ()
    assert f.adapt(np.ones(3), np.ones((3, 1))).error.shape == (3, 1)
    assert f.adapt(np.ones((3, 1)), np.ones(3)).error.shape == (3,)
    assert f.adapt([], []).error.shape == f.predict([]).shape == (0,)


def test_arguments_are_neither_changed_nor_kept(example):
    f, g, (x, d) = example.make(), example.make(), record(example)
    lent = x.copy(), d.copy()
    result = f.adapt(*lent)
    np.testing.assert_array_equal(lent, (x, d))
    for array in (*lent, *result):
        array[:] = np.nan
    g.adapt(x, d)
    assert_same_future(f, g, x, d)


def test_single_precision_stays_single_and_refuses_double(example):
    f, (x, d) = example.make(), record(example, np.float32)
    error = f.adapt(x, d).error
    assert error.real.dtype == f.predict(x).real.dtype == np.float32
    assert nmse_db(error[-500:], d[-500:]) < -25
    with pytest.raises(ValueError, match="x is float64"):
        f.adapt(x.astype(float), d)


def test_complex_signals_or_their_refusal(example):
    f, (x, d) = example.make(), record(example, complex)
    if not f.traits.complex:
        with pytest.raises(ValueError, match="complex"):
            f.adapt(x, d)
        return
    assert settled_db(f, x, d * np.exp(1j)) < -25


def test_an_imaginary_part_is_never_dropped(example):
    f = example.make()
    if not np.iscomplexobj(f.adapt(np.ones(4), np.ones(4)).error):
        with pytest.raises(ValueError, match="d is complex"):
            f.adapt(np.ones(4), 1j * np.ones(4))


def test_channels_or_their_refusal(example):
    f, (x, d) = example.make(channels=2), record(example, channels=2)
    if not f.traits.channels:
        with pytest.raises(ValueError, match="channels"):
            f.adapt(x, d)
        return
    assert settled_db(f, x, d) < -20
    assert f.predict(x).shape == d.shape
    with pytest.raises(ValueError, match="x has 1 channels"):
        f.adapt(x[:, 0], d)


# Streams


@settings(max_examples=5)
@given(sizes=st.lists(st.sampled_from([1, 2, 7, 160, 257, 1000]), min_size=1, max_size=5))
def test_any_split_gives_the_result_of_one_call(example, sizes):
    x, d = record(example)
    x[:150] *= 1e-4  # so that levels are taken twice
    whole = example.make().adapt(x, d).error
    f, pieces, start = example.make(), [], 0
    for size in itertools.cycle(sizes):
        if start >= len(x):
            break
        part = start if size == 1 else slice(start, start + size)
        pieces.append(np.atleast_1d(f.adapt(x[part], d[part]).error))
        start += size
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-7)


def test_filter_continues_the_stream_without_learning(example):
    f, (x, d) = example.make(), record(example)
    f.adapt(x[:-400], d[:-400])
    f.filter(x[-400:-200])  # by when every sample that had a target has been learned from
    before, twin = flat(f.weights), copy.deepcopy(f)
    y = f.filter(x[-200:])
    np.testing.assert_array_equal(flat(f.weights), before)
    np.testing.assert_allclose(np.r_[twin.filter(x[-200:-193]), twin.filter(x[-193:])], y, atol=1e-9)
    late = d[len(d) - 200 - f.latency :][:200]
    assert nmse_db(y - late, late) < -20


def test_flush_returns_what_latency_held_back(example):
    f, (x, d) = example.make(), record(example)
    first, rest = f.adapt(x, d), f.flush()
    assert len(rest.output) == len(rest.error) == f.latency
    np.testing.assert_allclose(np.r_[first.output + first.error, rest.output + rest.error][f.latency :], d, atol=1e-9)


def test_a_mask_pauses_learning(example):
    f, (x, d) = example.make(), record(example)
    learn = np.arange(len(x)) < len(x) - 600
    error = f.adapt(x, np.where(learn, d, 50.0), learn=learn).error
    assert abs(error[-100:]).min() > 40
    assert nmse_db(f.predict(x) - d, d) < -20


# Rest


def test_predict_is_a_copy_restarted_filtered_and_flushed(example):
    f, (x, d) = example.make(), record(example)
    f.adapt(x, d)
    twin, untouched = copy.deepcopy(f), copy.deepcopy(f)
    twin.restart()
    y = f.predict(x)
    np.testing.assert_allclose(y, np.r_[twin.filter(x), twin.flush()][f.latency :], atol=1e-9)
    assert nmse_db(y - d, d) < -20
    assert_same_future(f, untouched, x, d)


def test_measured_targets_are_accepted_and_checked(example):
    f, (x, d) = example.make(), record(example)
    f.adapt(x, d)
    assert nmse_db(f.predict(x, measured=d[:30]) - d, d) < -20
    for measured, cause in ((d, "x has only 100"), ([0, np.inf], r"measured\[1\]"), (np.ones((5, 2)), "2 channels")):
        with pytest.raises(ValueError, match=cause):
            f.predict(x[:100], measured=measured)


def test_fit_or_its_refusal(example):
    f, (x, d) = example.make(), record(example)
    if not f.traits.batch_fit:
        with pytest.raises(ValueError, match="no batch fit"):
            f.fit(x, d)
        return
    assert f.fit(x[500:2000], d[500:2000]) is f  # the record starts in mid-transient
    assert f.samples == 1500
    assert nmse_db((f.predict(x) - d)[:-20], d) < -50
    assert nmse_db(f.adapt(x[2000:2020], d[2000:2020]).error, d[2000:2020]) < -45


def test_fit_takes_several_records_each_with_its_own_start(example):
    f, (x, d) = example.make(), record(example)
    if f.traits.batch_fit:
        assert f.fit(records=[(x[at : at + 150], d[at : at + 150]) for at in range(2700, 0, -300)]).samples == 1350
        assert nmse_db((f.predict(x) - d)[:-20], d) < -50
        assert nmse_db(f.adapt(x[450:470], d[450:470]).error, d[450:470]) < -45  # it goes on from the last
        before = f.predict(x)
        for records, cause in (([(x, d), (x, d[1:])], r"records\[1\]: x has"), ([], "one or more"), ((x, d), "pairs")):
            with pytest.raises(ValueError, match=cause):
                f.fit(records=records)
        with pytest.raises(ValueError, match="either"):
            f.fit(x, d, records=[(x, d)])
        np.testing.assert_array_equal(f.predict(x), before)


def test_the_frozen_model_is_the_filters(example):
    f, (x, d) = example.make(), record(example)
    f.adapt(x, d)
    model = f.freeze()
    y = run_stages(model.stages, x[:, None])[:, 0]
    # The canceller freezes its room alone, and not its loudspeaker or the fraction of its delay.
    assert nmse_db((y - f.predict(x))[50:-50], d) < (-20 if isinstance(f, tw.EchoCanceller) else -200)
    assert (model.samples, model.parameter_count) == (len(x), f.parameter_count)


def test_reset_forgets_everything(example):
    f, (x, d) = example.make(), record(example)
    f.adapt(x.astype(np.float32), -d.astype(np.float32))
    f.reset()
    assert_same_future(f, example.make(), x, d)


# Copies


@pytest.mark.parametrize("stop", [0, 37, 1234])
@pytest.mark.parametrize("way", ["deepcopy", "pickle", "file"])
def test_copies_go_on_the_same(example, stop, way, tmp_path):
    f, (x, d) = example.make(), record(example)
    f.adapt(x[:stop], d[:stop])
    if way == "file":
        f.save(tmp_path / "model.json")
        twin = tw.load(tmp_path / "model.json")
    else:
        twin = copy.deepcopy(f) if way == "deepcopy" else pickle.loads(pickle.dumps(f))
    assert repr(twin) == repr(f)
    assert_same_future(f, twin, x[stop:], d[stop:])


def test_weights_are_a_copy(example):
    f, (x, d) = example.make(), record(example)
    f.adapt(x, d)
    before, weights = flat(f.weights), f.weights
    for layer in weights if isinstance(weights, tuple) else [weights]:
        layer[...] = 0
    np.testing.assert_array_equal(flat(f.weights), before)
    assert before.any()


# Units


@pytest.mark.parametrize(("x_scale", "d_scale"), [(1e-6, 1), (1, 1e-6), (32768, 32768), (1e-6, 32768)])
def test_units_do_not_matter_unless_declared(example, x_scale, d_scale):
    f, (x, d) = example.make(), record(example)
    usual = settled_db(example.make(), x, d)
    if f.traits.scale_free:
        assert settled_db(f, x * x_scale, d * d_scale) == pytest.approx(usual, abs=1)
    else:
        assert settled_db(f, x * 1e-6, d * 1e-6) > usual + 1


def test_a_recording_may_open_with_noise_alone(example):
    f, (x, d) = example.make(), record(example)
    f.adapt(1e-4 * noise(3000, 1), 1e-3 * noise(3000, 2))
    error = f.adapt(x, d).error
    assert abs(error).max() < 3 * abs(d).max()
    assert nmse_db(error[-500:], d[-500:]) < -25


# Faults


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("name", ["x", "d"])
def test_a_bad_sample_is_refused_by_position_and_nothing_changes(example, name, bad):
    f, g, (x, d) = example.make(), example.make(), record(example)
    for each in (f, g):
        each.adapt(x[:500], d[:500])
    signals = {"x": x[:100].copy(), "d": d[:100].copy()}
    signals[name][42] = bad
    with pytest.raises(ValueError, match=rf"{name}\[42\]"):
        f.adapt(**signals)
    with pytest.raises(ValueError, match=rf"{name}\[0\]"):
        f.adapt(float(signals["x"][42]), float(signals["d"][42]))
    assert_same_future(f, g, x, d)


@pytest.mark.parametrize(
    ("x", "d", "cause"),
    [
        (np.ones(5), np.ones(4), "x has 5 samples but d has 4"),
        (np.ones((2, 2, 2)), np.ones(2), "x must have shape"),
        (np.ones((1, 5000)), np.ones((1, 5000)), "must have shape"),
        (["a"], [1.0], "x must hold numbers"),
        ([1.0], [None], "d must hold numbers"),
        ([[1.0], [1.0, 2.0]], [1.0, 2.0], "x must be a rectangular"),
    ],
)
def test_malformed_signals_are_refused(example, x, d, cause):
    f = example.make()
    with pytest.raises(ValueError, match=cause):
        f.adapt(x, d)
    assert f.samples == 0


def test_every_setting_refuses_nonsense_by_name(example):
    f = example.make()
    for name in f.settings():
        with pytest.raises(ValueError, match=name):
            type(f)(**{**f.settings(), name: "nonsense"})


# Memory


def test_memory_does_not_grow_with_the_stream(example):
    f, (x, d) = example.make(), record(example)
    for _ in range(6):
        f.adapt(x, d)
    tracemalloc.start()
    for _ in range(30):
        f.adapt(x, d)
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 5 * x.nbytes


def test_history_is_thinned_by_sample_not_by_call(example):
    f, g, (x, d) = example.make(), example.make(), record(example)
    whole = f.adapt(x[:1000], d[:1000], history=100).history
    pieces = [g.adapt(x[part], d[part], history=100).history for part in (slice(250), slice(250, 1000))]
    assert len(whole) == 10
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-7)
    assert not np.allclose(whole[0], whole[-1], rtol=0, atol=1e-12)
