"""Reading options, gaps in time, and outputs that fail."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

import tapwise as tw

TAPS = [0.5, -0.25]
X = np.random.default_rng(0).uniform(-0.5, 0.5, 600)
D = lfilter(TAPS, 1, X)


def table(name, *columns):
    np.savetxt(name, np.column_stack(columns), delimiter=",", header="t,u,y", comments="")


def test_raw_samples_with_their_rate(tapwise):
    x = (X + 1j * X[::-1]).astype(np.complex64)
    x.tofile("x.bin")
    tw.NLMS(2, initial_weights=np.array(TAPS, complex)).save("f.json")
    assert "--raw" in tapwise("apply f.json x.bin -o y.wav").fault
    assert tapwise("apply f.json x.bin -o y.wav --raw f32 --channels 2 --iq --rate 8000").status == 0
    y, rate = soundfile.read("y.wav")
    assert rate == 8000
    np.testing.assert_allclose(y @ [1, 1j], lfilter(TAPS, 1, x), atol=1e-6)
    assert "--rate must be" in tapwise("apply f.json x.bin -o y.wav --rate 0").fault


def test_unlike_rates_are_resampled_only_if_asked(tapwise):
    slow, fast = (np.sin(2 * np.pi * 100 * np.arange(rate) / rate) / 2 for rate in (4000, 8000))
    soundfile.write("x.wav", slow, 4000, "FLOAT")
    soundfile.write("d.wav", -fast, 8000, "FLOAT")
    line = "adapt x.wav d.wav -o y.npy --filter NLMS --taps 2 --save f.json --json"
    assert "--resample" in tapwise(line).fault
    assert tapwise(line, "--resample").json["samples"] == 8000
    assert abs(np.load("y.npy")[2000:-2000, 1]).max() < 1e-3
    assert "is resampled to 8000 Hz" in tapwise("apply f.json x.wav -o y.wav --resample").err
    assert (soundfile.info("y.wav").samplerate, soundfile.info("y.wav").frames) == (8000, 8000)


@pytest.mark.parametrize("line", ["compare f.json a.csv", "adapt a.csv --resume f.json -o y.npy"])
def test_a_record_is_resampled_to_a_saved_model(tapwise, line):
    model, tone = tw.NLMS(2, initial_weights=TAPS), np.sin(np.arange(8000) / 2)
    model.labels["rate"] = 2
    model.save("f.json")
    table("a.csv", np.arange(4000), tone[::2], lfilter(TAPS, 1, tone)[::2])
    model_alone = "--set step=1e-9" * line.startswith("adapt")
    assert tapwise(f"{line} {model_alone} --json").json["nmse_db"] > -15
    assert tapwise(f"{line} {model_alone} --json --resample").json["nmse_db"] < -30


def test_a_saved_model_keeps_the_roles_of_its_signals(tapwise):
    for name, header, columns in ("a.csv", "p,q", (X, D)), ("b.csv", "q,p", (D, X)), ("c.csv", "q", (D,)):
        np.savetxt(name, np.column_stack(columns), delimiter=",", header=header, comments="")
    tapwise("adapt a.csv --filter NLMS --taps 2 -o y.npy --save f.json")
    tapwise("adapt b.csv --resume f.json --restart -o y.npy --save g.json")
    np.testing.assert_allclose(tw.load("g.json").weights, TAPS, atol=1e-3)
    assert "learned from p, but its input here is q" in tapwise("apply f.json c.csv -o y.npy").err


def test_a_model_of_two_mono_files_is_compared_on_a_stereo_one(tapwise):
    for name, signal in ("x.wav", X), ("d.wav", D), ("both.wav", np.c_[X, D]):
        soundfile.write(name, signal, 8000, "FLOAT")
    tapwise("adapt x.wav d.wav --filter NLMS --taps 2 -o y.npy --save f.json")
    assert tapwise("compare f.json both.wav --json").json["nmse_db"] < -50


def test_each_record_begins_from_rest(tapwise):
    times = np.arange(600.0) + 50 * (np.arange(600) >= 400)
    d = np.r_[lfilter(TAPS, 1, X[:400]), lfilter(TAPS, 1, X[400:])]
    table("log.csv", times[::-1], X[::-1], d[::-1])
    tw.NLMS(2, initial_weights=TAPS).save("f.json")
    assert "lost rows: 50" in tapwise("apply f.json log.csv -o y.csv --input u").err
    np.testing.assert_allclose(np.loadtxt("y.csv", delimiter=",", skiprows=1).T, [times, d], atol=1e-12)
    assert tapwise("adapt log.csv -o y.npy --resume f.json").status == 0
    np.testing.assert_allclose(np.load("y.npy").T, [d, 0 * d], atol=1e-12)


def test_show_describes_a_file_and_a_command_that_streams_places_a_missing_value(tapwise):
    table("log.csv", 20 * np.arange(600), X, np.where(np.arange(600) == 7, np.nan, D))
    status, out, _ = tapwise("show log.csv --time-unit ms")
    with pytest.warns(UserWarning, match="1 missing"):
        assert (status, out) == (0, f"{tw.read('log.csv', time_unit='ms')}\n")
    assert "1 record at 50 Hz" in out
    assert "log.csv, line 9, y: the value is missing" in tapwise("adapt log.csv -o y.csv --filter NLMS").fault


def test_identify_fits_and_scores_across_no_gap(tapwise):
    noise = 1e-5 * np.random.default_rng(1).standard_normal(600)
    for name, x in ("log.csv", X), ("test.csv", X[::-1]):
        kept = np.flatnonzero(np.arange(600) % 150 < 140)[::-1]
        table(name, kept, x[kept], (lfilter(TAPS, 1, x) + noise)[kept])
    report = tapwise("identify log.csv --test test.csv --family fir --branches 0 --save f.json --json").json
    assert report["nmse_db"] < -70 and report["rate"] == 1
    np.testing.assert_allclose(tw.load("f.json").predict(X)[20:-20], D[20:-20], atol=1e-4)


@pytest.mark.parametrize("failing", ["f.json", "y.csv", "plot.png"])
def test_one_output_that_fails_does_not_cost_the_others(tapwise, monkeypatch, tmp_path, failing):
    def replace(self, target, replace=Path.replace):
        if target == tmp_path / failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(self, target)

    table("a.csv", np.arange(600), X, D)
    Path("spare").mkdir()
    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr("tempfile.tempdir", "spare")
    status, out, err = tapwise("adapt a.csv --filter NLMS --taps 2 -o y.csv --save f.json --plot plot.png")
    assert status == 1 and "NMSE" in out and ("Wrote" in out) == (failing != "y.csv")
    assert err.splitlines()[-1] == f"error: cannot write {failing}: {os.strerror(errno.ENOSPC)}"
    assert {path.name for path in Path().iterdir()} == {"a.csv", "spare", "f.json", "y.csv", "plot.png"} - {failing}
    kept = re.findall("saved as (.*) instead", err) or ["f.json"]
    np.testing.assert_allclose(tw.load(kept[0]).weights, TAPS, atol=1e-3)


def test_a_plot_under_a_notebook_s_backend(tapwise):
    tw.NLMS(2, initial_weights=TAPS).save("f.json")
    environment = os.environ | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    subprocess.run([sys.executable, "-m", "tapwise", "show", "f.json", "--plot", "a.png"], env=environment, check=True)
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
