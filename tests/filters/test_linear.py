import _thread
import copy
import pickle
import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from signals import nmse_db, noise, path, through

import tapwise as tw

DTYPES = st.sampled_from([np.float32, np.float64, np.complex64, np.complex128])


def windows(x, taps):
    """Rows [x[n], x[n - 1], ...] for each input in turn."""
    padded = np.pad(x.reshape(len(x), -1), ((taps - 1, 0), (0, 0)))
    return np.lib.stride_tricks.sliding_window_view(padded, taps, axis=0)[:, :, ::-1].reshape(len(x), -1)


@given(taps=st.integers(1, 70), inputs=st.integers(1, 3), dtype=DTYPES, bias=st.booleans(), cut=st.integers(0, 600))
def test_the_block_sweep_is_textbook_nlms(taps, inputs, dtype, bias, cut):
    inputs = inputs if dtype is np.float64 else 1  # to spare compiling every pair
    x, d = noise((600, inputs), taps, dtype), noise(600, 1, dtype)
    x[200:230] *= 300  # a loud passage, after which running sums would be off
    w, expected = np.zeros(taps * inputs + bias, complex), []
    for u, target in zip(np.c_[windows(x, taps), np.ones((600, int(bias)))], d, strict=True):
        expected.append(target - w @ u)
        w += 0.3 * expected[-1] * u.conj() / (1 + np.vdot(u, u).real)
    f = tw.NLMS(taps, step=0.3, regulariser=1.0, bias=bias)
    errors = np.r_[f.adapt(x[:cut], d[:cut]).error, f.adapt(x[cut:], d[cut:]).error]
    assert errors.dtype == dtype
    tolerance = 3000 * np.finfo(dtype).eps
    np.testing.assert_allclose(errors, expected, atol=tolerance * abs(np.array(expected)).max())
    np.testing.assert_allclose(f.weights.ravel(), w[: taps * inputs], atol=tolerance)


def test_leakage_is_a_share_lost_at_each_sample():
    x, d, w = noise(700), noise(700, 1), np.zeros(9)
    for u, target in zip(windows(x, 9), d, strict=True):
        w = 0.98 * w + 0.01 * (target - w @ u) * u
    f = tw.LMS(9, step=0.01, leakage=0.02)
    f.adapt(x, d)
    np.testing.assert_allclose(f.weights, w, atol=1e-13)


@pytest.mark.parametrize("dtype", [float, complex])
def test_rls_is_weighted_least_squares(dtype):
    x, d = noise((400, 2), 0, dtype), noise(400, 1, dtype)
    f = tw.RLS(9, forgetting=0.97, regulariser=0.5)
    f.adapt(x, d)
    rows = windows(x, 9)
    weighted = rows.conj().T * 0.97 ** np.arange(400)[::-1]
    expected = np.linalg.solve(weighted @ rows + 0.5 * 0.97**400 * np.eye(18), weighted @ d)
    np.testing.assert_allclose(f.weights.ravel(), expected, atol=1e-10)


def test_complex_affine_projection():
    x, d, w = noise(100, 0, complex), noise(100, 1, complex), np.zeros(6, complex)
    rows, targets = np.pad(windows(x, 6), ((2, 0), (0, 0))), np.pad(d, (2, 0))
    for n in range(100):
        u = rows[n : n + 3]
        w += 0.4 * u.conj().T @ np.linalg.solve(u @ u.conj().T + 0.01 * np.eye(3), targets[n : n + 3] - u @ w)
    f = tw.AffineProjection(6, 0.4, order=3, regulariser=0.01)
    f.adapt(x, d)
    np.testing.assert_allclose(f.weights, w, atol=1e-10)


@pytest.mark.parametrize(("share", "exponent"), [(0.5, 1), (0.25, 2)])
def test_proportionate_gains(share, exponent):
    x, d, w = noise(200), noise(200, 1), np.zeros(8)
    for u, target in zip(windows(x, 8), d, strict=True):
        size = abs(w) ** exponent
        gains = (1 - share) / 8 + share * size / size.sum() if w.any() else np.full(8, 1 / 8)
        w = w + 0.5 * (target - w @ u) * gains * u / (gains @ u**2 + 0.01)
    f = tw.FIRFilter(8, tw.Proportionate(share=share, exponent=exponent, regulariser=0.01))
    f.adapt(x, d)
    np.testing.assert_allclose(f.weights, w, atol=1e-12)


@given(taps=st.integers(1, 40), inputs=st.integers(1, 2), dtype=st.sampled_from([float, complex]), bias=st.booleans())
def test_fit_is_least_squares_without_the_transient(taps, inputs, dtype, bias):
    x, d = 2 + noise((9000, inputs), 0, dtype), 5 + noise((9000, 2), 1, dtype)
    expected = np.linalg.lstsq(np.c_[windows(x, taps), np.ones((9000, int(bias)))][taps - 1 :], d[taps - 1 :])[0]
    f = tw.NLMS(taps, bias=bias).fit(x, d)
    np.testing.assert_allclose(f.weights.reshape(2, -1).T, expected[: taps * inputs], atol=1e-8)
    np.testing.assert_allclose(f.biases, expected[-1] * bias, atol=1e-8)


def test_rls_goes_on_from_a_fit_as_if_it_had_seen_the_record():
    x = noise(1000)
    d = through(path(), x, floor=0.1)
    f = tw.RLS(16, forgetting=1).fit(x[:500], d[:500])
    f.adapt(x[500:], d[500:])
    np.testing.assert_allclose(f.weights, tw.RLS(16).fit(x, d).weights, atol=1e-9)


@pytest.mark.parametrize("taps", [1, 50, 700, 5000])
@pytest.mark.parametrize("dtype", [np.float32, complex])
def test_initial_weights_predict_as_lfilter_does(taps, dtype):
    h, x = path(taps, dtype=dtype), noise(70_001, dtype=dtype)
    np.testing.assert_allclose(tw.NLMS(taps, initial_weights=h).predict(x), lfilter(h, 1, x), atol=1e-4)


def test_initial_weights_survive_the_first_sample():
    x = noise(50)
    f = tw.NLMS(16, initial_weights=path())
    assert nmse_db(f.adapt(x, lfilter(path(), 1, x)).error, x) < -250


def test_the_step_can_change_in_mid_stream():
    x = noise(400)
    d = through(path(), x)
    f, w = tw.LMS(16, step=0.02), np.zeros(16)
    f.adapt(x[:200], d[:200])
    f.step = 0.001
    f.adapt(x[200:], d[200:])
    for n, u in enumerate(windows(x, 16)):
        w += (0.02 if n < 200 else 0.001) * (d[n] - w @ u) * u
    np.testing.assert_allclose(f.weights, w, atol=1e-12)
    with pytest.raises(ValueError, match="step"):
        f.step = -1
    with pytest.raises(AttributeError, match="taps is fixed"):
        f.taps = 3
    assert (f.step, f.taps, f.samples) == (0.001, 16, 400)


def test_history_holds_the_weights_of_its_moment():
    x, d = noise((90, 2)), noise((90, 3), 1)
    f, g = tw.NLMS(4, bias=True), tw.NLMS(4, bias=True)
    history = f.adapt(x, d, history=30).history
    g.adapt(x[:60], d[:60])
    np.testing.assert_allclose(history[1], g.weights, atol=1e-12)


RULES = st.sampled_from([tw.Gradient(), tw.Gradient(loss="sign"), tw.Kalman(forgetting=0.99), tw.Projection()])


@given(rule=RULES, taps=st.integers(1, 40), cut=st.integers(0, 900), powers=st.tuples(*[st.integers(-20, 20)] * 2))
def test_scaling_and_resuming_change_nothing(rule, taps, cut, powers):
    x = noise(900, taps)
    d = through(path(taps), x, floor=0.05)
    expected = tw.FIRFilter(taps, rule).adapt(x, d).error
    x, d = x * 2.0 ** powers[0], d * 2.0 ** powers[1]
    f = tw.FIRFilter(taps, rule)
    first = f.adapt(x[:cut], d[:cut]).error
    rest = pickle.loads(pickle.dumps(f)).adapt(x[cut:], d[cut:]).error
    np.testing.assert_allclose(np.r_[first, rest] / 2.0 ** powers[1], expected, atol=1e-6)


@pytest.mark.parametrize("leap", [1e9, 1e12])
def test_rls_outlives_a_leap_in_level(leap):
    x = noise(9000) / np.where(np.arange(9000) < 5000, leap, 1)
    d = through(path(), x, floor=0)
    error = tw.RLS(16).adapt(x, d + 1e-3 * x * noise(9000, 1)).error
    assert nmse_db(error[5100:], d[5100:]) < -55


def test_some_columns_of_a_block_are_not_taken_for_all():
    x, f = noise((20, 3)), tw.NLMS(4)
    f.adapt(x, x)
    for signals in ((x[:, :2], x), (x, x[:, :2])):
        with pytest.raises(ValueError, match="has 2 channels"):
            f.adapt(*signals)


def test_after_an_interrupt_the_filter_knows_where_it_is():
    x = noise(3_000_000)
    d = through(path(), x)
    f = tw.RLS(200)
    f.adapt(x[:10], d[:10])
    twin = copy.deepcopy(f)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        f.adapt(x[10:], d[10:])
    assert f.samples < len(x)
    twin.adapt(x[10 : f.samples], d[10 : f.samples])
    np.testing.assert_allclose(f.weights, twin.weights, atol=1e-9)


@pytest.mark.parametrize(("dtype", "inputs"), [(float, 2), (complex, 1)])
def test_sign_data_with_a_bias(dtype, inputs):
    x, d = noise((500, inputs), 0, dtype).round(1), noise(500, 1, dtype)  # rounded, so that some are zero
    w, expected = np.zeros(11 * inputs + 1, dtype), []
    for u, target in zip(np.c_[windows(x, 11), np.ones(500)], d, strict=True):
        expected.append(target - w @ u)
        w += 0.2 * expected[-1] * np.sign(u.view(float)).view(dtype).conj() / (1 + np.vdot(u, u).real)
    f = tw.FIRFilter(11, tw.Gradient(0.2, sign_data=True, regulariser=1.0), bias=True)
    np.testing.assert_allclose(f.adapt(x, d).error, expected, atol=1e-11)


@given(cut=st.integers(0, 600))
def test_offsets_are_found_at_the_same_sample_across_splits_and_files(cut):
    x = np.r_[np.zeros(50), 100 + noise(550)]
    d, f = through(path(4), x), tw.NLMS(4, bias=True)
    whole = tw.NLMS(4, bias=True).adapt(x, d, history=70)
    first = f.adapt(x[:cut], d[:cut], history=70)
    rest = copy.deepcopy(f).adapt(x[cut:], d[cut:], history=70)
    for pieces, expected in zip(zip(first, rest, strict=True), whole, strict=True):
        np.testing.assert_allclose(np.concatenate(pieces), expected, atol=1e-8)
