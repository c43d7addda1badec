"""What is particular to the frequency-domain filter. The contract and failure suites cover the rest."""

import numpy as np
import pytest
from scipy.signal import fftconvolve, lfilter
from signals import nmse_db, noise, path, through

import tapwise as tw


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("taps", "block"), [(1, 16), (100, 16), (100, 33), (100, 100), (100, 256), (3000, None)])
def test_it_convolves_exactly_and_without_latency(taps, block, dtype):
    paths, x = noise((2, 3, taps), 1, dtype), noise((4000, 3), dtype=dtype)
    f = tw.FrequencyDomainFilter(taps, block=block, initial_weights=paths)
    y = np.concatenate([f.filter(piece) for piece in np.split(x, [1, 8, 700])])
    expected = fftconvolve(x.T[None], paths, axes=2).sum(1).T[: len(x)]
    np.testing.assert_allclose(y, expected, atol=1e-10)
    assert f.latency == 0


def test_each_output_comes_from_the_weights_of_the_block_before():
    x = noise(32 * 30)
    result = tw.FrequencyDomainFilter(90, block=32).adapt(x, through(path(90), x), history=32)
    for block, weights in enumerate(result.history[:-1], 1):
        samples = slice(32 * block, 32 * block + 32)
        np.testing.assert_allclose(result.output[samples], lfilter(weights, 1, x)[samples], atol=1e-12)


@pytest.mark.parametrize(("dtype", "block"), [(float, None), (float, 160), (np.float32, 64), (complex, 1024)])
def test_thousands_of_taps_are_found(dtype, block):
    h, x = path(2500, dtype=dtype), noise(80_000, dtype=dtype)
    f = tw.FrequencyDomainFilter(2500, block=block)
    f.adapt(x, through(h, x).astype(dtype))
    assert nmse_db(f.weights - h, h) < -55


def test_coloured_input_is_learned_faster_than_by_nlms():
    x = lfilter([0.2], [1, -0.98], noise(30_000))
    d = through(path(1024), x)
    ours, nlms = (f.adapt(x, d).error[-5000:] for f in (tw.FrequencyDomainFilter(1024), tw.NLMS(1024)))
    assert nmse_db(ours, nlms) < -10


@pytest.mark.parametrize(("taps", "block"), [(16, 16), (128, 128), (256, 16), (1024, 128)])
@pytest.mark.parametrize("frequency", [0.02, 0.3, 3.12])
def test_the_largest_step_is_stable_on_a_tone(taps, block, frequency):
    x, h = np.sin(frequency * np.arange(80_000)), path(taps)
    f = tw.FrequencyDomainFilter(taps, block=block, step=1)
    assert f.adapt(x, through(h, x)).error[-5000:].std() < 1.5e-3
    assert np.linalg.norm(f.weights) < 2


def test_a_smaller_step_in_mid_stream_settles_lower():
    f, h, x = tw.FrequencyDomainFilter(200, step=1), path(200), noise(60_000)
    d = through(h, x, floor=0.1)
    f.adapt(x[:10_001], d[:10_001])
    before = f.weights
    f.step = 0.05
    np.testing.assert_array_equal(f.weights, before)
    f.adapt(x[10_001:], d[10_001:])
    assert nmse_db(f.weights - h, before - h) < -8


def test_masked_samples_within_a_block_teach_nothing():
    h, x = path(100), noise(30_000)
    learn = noise(len(x), 1) < 1
    f = tw.FrequencyDomainFilter(100)
    f.adapt(x, np.where(learn, through(h, x), 1e3), learn=learn)
    assert nmse_db(f.weights - h, h) < -55


def test_fit_is_least_squares_and_the_stream_goes_on():
    x = noise(1100)
    d = through(path(70), x, floor=0.1)
    regressors = np.lib.stride_tricks.sliding_window_view(x[:1000], 70)[:, ::-1]
    best = np.linalg.lstsq(regressors, d[69:1000])[0]
    f = tw.FrequencyDomainFilter(70, block=16).fit(x[:1000], d[:1000])
    np.testing.assert_allclose(f.weights, best, atol=1e-9)
    np.testing.assert_allclose(f.filter(x[1000:]), lfilter(best, 1, x)[1000:], atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"step": 1.5}, r"step must be a number in \(0, 1\]"), ({"block": 8}, "from 16")],
)
def test_impossible_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tw.FrequencyDomainFilter(100, **options)
