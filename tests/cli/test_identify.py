import inspect
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter
from signals import noise

import tapwise as tw
from tapwise.identification import job

EXAMPLE = Path(__file__).parents[2] / "examples" / "amplifier.csv"
PATH = [0, 0, 1, 0.5, -0.25]


def write_record(name, seed=0, columns="x,y", rate=None):
    x, hiss, other = np.random.default_rng(seed).standard_normal((3, 2000))
    signals = {"x": x, "y": lfilter(PATH, 1, x) + 0.01 * hiss, "z": other}
    header = f"# fs = {rate}\n{columns}" if rate else columns
    table = np.column_stack([signals[column] for column in columns.split(",")])
    np.savetxt(name, table, delimiter=",", header=header, comments="")
    return x


def test_the_example_is_identified_saved_and_shown_alike(tapwise):
    report = tapwise("identify --json --save amp.json --plot fit.png", EXAMPLE).json
    target = tw.read(EXAMPLE, "output")["output"]
    floor = 10 * np.log10(0.008**2 / np.mean(target**2))  # the noise that make_example.py adds
    assert report["nmse_db"] == pytest.approx(floor, abs=2.5)
    assert report["linear_nmse_db"] > -20
    assert (report["rate"], report["input"], report["target"]) == (48000, ["input (V)"], ["output (V)"])
    assert report["latency"] == 0
    assert [stage["kind"] for stage in report["stages"]] == ["taps", "curves", "taps"]

    assert tapwise("show amp.json --json --plot again.png").json == report
    assert Path("again.png").read_bytes() == Path("fit.png").read_bytes()
    assert f"{report['error_db']:.2f} dB" in tapwise("show amp.json").out


def test_the_json_arrays_are_enough_to_run_the_model_elsewhere(tapwise):
    report = tapwise("identify --json --save amp.json --taps 7,10 --branches 1 --effort 0.1", EXAMPLE).json
    before, curve, after = report["stages"]
    x = 0.5 * tw.read(EXAMPLE, "input")["input"]
    s = lfilter(before["taps"][0][0], 1, np.roll(x, before["first_lag"])) + before["biases"][0]
    y = lfilter(after["taps"][0][0], 1, np.interp(s, curve["inputs"][0], curve["outputs"][0])) + after["biases"][0]
    np.testing.assert_allclose(y[50:-50], tw.load("amp.json").predict(x)[50:-50], atol=0.02)


def test_every_option_reaches_the_library(tapwise, monkeypatch):
    wanted = set(inspect.signature(job.identify).parameters) - {"x", "d", "progress"}
    given = {}

    def spy(**options):
        given.update(options)
        raise ValueError("enough")

    monkeypatch.setattr(job, "identify", spy)
    write_record("a.csv")
    options = "--delay -2 --lookahead 3 --taps 4,5 --branches 6 --intervals 7 --regularisation 0.5"
    options += " --no-average --no-outliers --closed-loop"
    tapwise(f"identify a.csv {options} --no-conjugate --causal --effort 2 --family fir --order 8 --curves 9 --rate 10")
    assert given.keys() == wanted
    assert len(given.pop("records")) == 1
    assert given == {
        **{"test": None, "delay": -2, "lookahead": 3, "taps": (4, 5), "branches": 6, "intervals": 7},
        **{"regularisation": 0.5, "conjugate": False, "causal": True, "effort": 2.0},
        **{"family": "fir", "order": 8, "curves": 9, "rate": 10},
        **{"average": False, "outliers": False, "closed_loop": True},
    }


def test_a_test_record_is_matched_by_name(tapwise):
    write_record("a.csv", columns="x,y,z")
    write_record("b.csv", seed=1, columns="z,y,x")
    report = tapwise("identify a.csv --input 1 --target 2 --test b.csv --branches 0 --json").json
    assert report["nmse_db"] == pytest.approx(10 * np.log10(1e-4 / np.sum(np.square(PATH))), abs=0.5)


def test_a_test_record_may_be_two_files(tapwise):
    write_record("a.csv")
    write_record("in.csv", 1, "x")
    write_record("out.csv", 1, "y")
    assert tapwise("identify a.csv --test in.csv --test out.csv --branches 0 --json").json["nmse_db"] < -40
    assert "--test INPUT --test TARGET" in tapwise("identify in.csv out.csv --test in.csv out.csv").fault


def test_files_that_each_hold_both_signals_are_records(tapwise):
    write_record("a.csv")
    write_record("b.csv", 1, "y,x")
    write_record("c.csv", 2, "x,z,y")
    for files in ("a.csv b.csv", "a.csv c.csv --input x --target y", "a.csv b.csv c.csv"):
        report = tapwise(f"identify {files} --branches 0 --json").json
        assert report["error_db"] < -40
        assert report["samples"] == 2000 * files.count(".csv")


def test_stereo_recordings_of_input_and_target_are_records(tapwise):
    for seed, name in enumerate("ab"):
        x = 0.1 * noise(2000, seed)
        soundfile.write(f"{name}.wav", np.c_[x, lfilter(PATH, 1, x)], 8000, "FLOAT")
    report = tapwise("identify a.wav b.wav --input 1 --target 2 --branches 0 --json").json
    assert report["error_db"] < -80 and report["samples"] == 4000
    assert "give --input and --target" in tapwise("identify a.wav b.wav --branches 0").err


@pytest.mark.parametrize("names", ["", "--input x --target y"])
def test_a_damaged_record_is_reported_and_not_paired_with_the_other(tapwise, names):
    write_record("a.csv")
    write_record("b.csv", 1)
    Path("a.csv").write_text(Path("a.csv").read_text() + "1,over\n1,2\n")
    assert "a.csv, line 2002, y" in tapwise(f"identify a.csv b.csv --branches 0 {names}").fault


def test_two_records_where_one_is_needed(tapwise):
    write_record("a.csv")
    write_record("b.csv", 1)
    line = "adapt a.csv b.csv -o out.csv --filter NLMS"
    assert "one record is needed" in tapwise(line).fault
    assert "one record is needed" in tapwise("identify a.csv --test a.csv --test b.csv").fault
    assert "x of a.csv is paired with y of b.csv" in tapwise(f"{line} --input x --target y").err


def test_a_forgotten_name_after_save_costs_no_recording(tapwise):
    write_record("a.csv")
    write_record("b.csv", 1)
    kept = Path("a.csv").read_bytes()
    for line in ("identify --branches 0", "adapt -o out.csv --filter NLMS", "predistort"):
        assert "a.csv is not a model" in tapwise(f"{line} --save a.csv b.csv").fault
    assert Path("a.csv").read_bytes() == kept
    assert [tapwise("identify a.csv --branches 0 --save f.model").status for _ in range(2)] == [0, 0]


def test_a_repeated_name_adds_a_channel(tapwise):
    write_record("a.csv", columns="x,y,z")
    assert tapwise("identify a.csv --input x --input z --target y --branches 0 --json").json["input"] == ["x", "z"]


def test_the_test_may_be_other_columns_and_fitted_samples_are_called_so(tapwise):
    x = noise((2000, 2))
    np.savetxt("a.csv", np.c_[x, lfilter(PATH, 1, x, axis=0) * [1, -1]], delimiter=",", header="u,v,y,w", comments="")
    command = "identify a.csv --input u --target y --branches 0"
    assert tapwise(f"{command} --test-input v --test-target w --json").json["error_db"] == pytest.approx(6.02, abs=0.1)
    table = tapwise(f"{command} --test a.csv").out
    assert "in-sample" in table
    assert "on unseen samples" not in table


def test_compare_finds_the_models_signals_by_name(tapwise):
    write_record("a.csv")
    write_record("b.csv", 1, "z,y,x")
    tapwise("identify a.csv --branches 0 --save f.json")
    report = tapwise("compare f.json b.csv --json --plot check.png").json
    assert report["rmse"] == pytest.approx([0.01], rel=0.05)
    assert report["residual"] == "white noise"
    assert Path("check.png").stat().st_size
    assert "y: RMSE 1." in tapwise("compare f.json b.csv --input z --target y").out


def test_a_test_record_at_another_rate_is_refused(tapwise):
    write_record("a.csv", rate=100)
    write_record("b.csv", 1, rate=200)
    assert "100 Hz, the test at 200 Hz" in tapwise("identify a.csv --test b.csv").fault


def test_it_says_when_nothing_was_learned(tapwise):
    np.savetxt("a.csv", np.column_stack([np.ones(500), noise(500)]), delimiter=",")
    assert "Nothing was learned: the input is constant" in tapwise("identify a.csv --plot a.png").out
    assert Path("a.png").stat().st_size
