from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter
from signals import noise

import tapwise as tw
from tapwise.io.blocks import BLOCK

TAPS = np.array([0.5, 0.25, -0.125])


def fitted(dtype=float, taps=TAPS, **about):
    model = tw.NLMS(3, initial_weights=taps)
    model.filter(np.ones(5, dtype))
    model.labels = about
    model.save("model.json")


def curved(dtype=float):
    x = np.random.default_rng(0).uniform(-1, 1, 1500).astype(dtype)
    model = tw.WienerHammerstein((2, 2), delay=-2).fit(x, np.tanh(2 * x))
    model.save("model.json")
    return model


@pytest.mark.parametrize(
    ("delay", "samples"), [(0, 50), (4, 50), (-4, 2 * BLOCK + 7), (-9, 5), (-BLOCK - 3, 2 * BLOCK)]
)
def test_the_result_is_aligned_and_full_length(tapwise, delay, samples):
    model = tw.NLMS(3, initial_weights=TAPS, delay=delay)
    model.filter(noise(20))  # a stream in progress must not leak into the result
    model.save("model.json")
    np.save("x.npy", x := noise(samples))
    assert tapwise("apply model.json x.npy -o y.npy").status == 0
    padded = np.pad(x, (max(delay, 0), max(-delay, 0)))
    np.testing.assert_allclose(
        np.load("y.npy").ravel(), lfilter(TAPS, 1, padded)[max(-delay, 0) :][:samples], atol=1e-12
    )


def test_a_single_precision_model_keeps_a_file_s_digits(tapwise):
    fitted(np.float32)
    np.save("x.npy", x := 1 + 1e-10 * noise(100))
    tapwise("apply model.json x.npy -o y.npy")
    np.testing.assert_allclose(np.load("y.npy").ravel(), lfilter(TAPS, 1, x), rtol=1e-14)


def test_a_single_precision_network_predicts_as_in_python(tapwise):
    model = curved(np.float32)
    np.save("x.npy", x := 0.2 * noise(300).astype(np.float32))
    tapwise("apply model.json x.npy -o y.npy")
    assert np.load("y.npy").dtype == np.float32
    np.testing.assert_allclose(np.load("y.npy").ravel(), model.predict(x), atol=1e-5)


def test_nothing_complex_is_dropped(tapwise):
    np.save("real.npy", x := noise(100))
    np.save("complex.npy", 1j * x)
    fitted(complex, 1j * TAPS)
    assert "taken as zero" in tapwise("apply model.json real.npy -o y.npy").err
    np.testing.assert_allclose(np.load("y.npy").ravel(), lfilter(1j * TAPS, 1, x), atol=1e-12)
    fitted()
    assert "complex, but the model is real" in tapwise("apply model.json complex.npy -o z.npy").fault


def test_it_says_when_the_input_leaves_the_range(tapwise):
    curved()
    np.save("x.npy", x := np.full(BLOCK + 100, 0.5))
    assert "range" not in tapwise("apply model.json x.npy -o y.npy").err
    x[[3, 4, BLOCK + 9]] = 1.5, -4, 2
    np.save("x.npy", x)
    said = tapwise("apply model.json x.npy -o y.npy").err
    assert "in 3 samples" in said and "reaches -4" in said


@pytest.mark.parametrize("rate", [8000, 16000])
def test_it_says_when_the_rate_differs(tapwise, rate):
    fitted(rate=8000)
    soundfile.write("x.wav", 0.1 * noise(100), rate, "PCM_24")
    said = tapwise("apply model.json x.wav -o y.wav").err
    assert ("16000 Hz, but the model was made at 8000 Hz" in said) == (rate != 8000)
    assert (soundfile.info("y.wav").samplerate, soundfile.info("y.wav").subtype) == (rate, "PCM_24")


def test_the_input_is_found_by_the_name_that_the_model_keeps(tapwise):
    fitted(input=["b"])
    np.savetxt("x.csv", table := noise((50, 3)), delimiter=",", header="a,b,c", comments="")
    for option, column in (("", 1), ("--input c", 2)):
        tapwise(f"apply model.json x.csv -o y.npy {option}")
        np.testing.assert_allclose(np.load("y.npy").ravel(), lfilter(TAPS, 1, table[:, column]), atol=1e-12)
    assert "has 1 input, but" in tapwise("apply model.json x.csv -o y.npy --input a,b").fault


def test_a_late_fault_leaves_the_old_result(tapwise):
    fitted()
    np.save("x.npy", np.r_[noise(BLOCK + 5), np.nan])
    Path("y.csv").write_text("old")
    assert f"sample {BLOCK + 6}" in tapwise("apply model.json x.npy -o y.csv").fault
    assert Path("y.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["model.json", "x.npy", "y.csv"]


def test_a_forecast_goes_on_past_the_last_measured_row(tapwise):
    x, error = np.random.default_rng(0).normal(size=(2, 600))
    d = 2 * x + np.cumsum(error) / 100
    model = tw.NLMS(1, initial_weights=[2]).calibrate(x, d)
    model.save("m.json")
    rows = [f"{u},{y if n < 90 else ''}" for n, (u, y) in enumerate(zip(x[:100], d, strict=False))]
    Path("log.csv").write_text("\n".join(["u,y", *rows]))
    outcome = tapwise("apply m.json log.csv --input u --target y --band 0.8 --ahead 2 -o out.csv")
    assert outcome.status == 0, outcome.err
    written = np.genfromtxt("out.csv", delimiter=",", names=True)
    truth = model.forecast(x[:100], d[:90], ahead=2, level=0.8)
    np.testing.assert_allclose([written[name] for name in ("output", "low", "high")], truth, atol=1e-6)
