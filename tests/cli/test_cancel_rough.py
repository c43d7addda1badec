"""`cancel` on sensors' records that have glitches or a wandering baseline, and with options that miss the record."""

import numpy as np
import pytest
from scipy.signal import lfilter
from signals import nmse_db, noise


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("fault", ["ramp", "walk", "step", "glitch", "glitch in the reference"])
def test_a_short_path_is_found_under_a_baseline_or_a_glitch(tapwise, fault, dtype):
    time, x = np.arange(5000), noise(5000, dtype=dtype)
    unwanted, glitch = lfilter([0, 0.8, -0.5, 0.2], 1, x), 1e3 * (time == 2000)
    added = {"ramp": 0.04 * time, "walk": np.cumsum(noise(5000, 2)), "step": 80 * (time > 1500), "glitch": glitch}
    wanted = 0.1 * noise(5000, 1) + added.get(fault, 0)
    np.save("pair.npy", np.c_[x if fault in added else x + glitch, wanted + unwanted])
    assert tapwise("cancel pair.npy -o clean.npy --rate 500 --json").json["delay_samples"] == [1]
    assert nmse_db(np.load("clean.npy") - wanted, unwanted) < -15


@pytest.mark.parametrize("at", [30_000, 90_000], ids=["in the first fit", "after it"])
@pytest.mark.parametrize(("count", "value"), [(5, -9999), (1, 1e9), (2000, -9999), (5, 12)])
def test_bad_values_in_a_reference_do_not_spoil_what_follows(tapwise, at, count, value):
    x, wanted = noise(100_000), 0.1 * np.sin(0.05 * np.arange(100_000))
    d = wanted + lfilter([0.8, -0.4, 0.2], 1, x)
    x[at : at + count] = value
    np.save("pair.npy", np.c_[x, d])
    tapwise("cancel pair.npy -o clean.npy --rate 500")
    left, after = np.load("clean.npy") - wanted, slice(at + count + 20, at + count + 5000)
    assert nmse_db(left[after], wanted[after]) < -15
    assert abs(left).max() < 5  # and the bad value is not subtracted either


def test_true_pulses_and_bad_values_in_one_reference_are_told_apart(tapwise):
    x, wanted = (np.arange(5000) % 400 == 200) + 0.01 * noise(5000), 0.003 * noise(5000, 1)
    unwanted = lfilter([0, 0.8, -0.5, 0.2], 1, x)
    x[1234] = -9999
    np.save("pair.npy", np.c_[x, wanted + unwanted])
    tapwise("cancel pair.npy -o clean.npy --rate 500")
    left = np.load("clean.npy") - wanted
    assert nmse_db(left - left.mean(), unwanted) < -30


def test_a_long_record_is_tracked_under_a_baseline(tapwise):
    time, x = np.arange(100_000), noise(100_000)
    unwanted, wanted = x * np.where(time < 70_000, 1, -0.5), 30 * np.sin(time / 500) + 0.1 * noise(100_000, 1)
    np.save("pair.npy", np.c_[x, wanted + unwanted])
    tapwise("cancel pair.npy -o clean.npy --rate 500")
    assert nmse_db((np.load("clean.npy") - wanted)[-10_000:], unwanted[-10_000:]) < -12


def test_true_pulses_are_not_taken_for_glitches(tapwise):
    x, wanted = (np.arange(5000) % 400 == 200) + 0.01 * noise(5000), 0.003 * noise(5000, 1)
    unwanted = lfilter([0, 0.8, -0.5, 0.2], 1, x)
    np.save("pair.npy", np.c_[x, wanted + unwanted])
    tapwise("cancel pair.npy -o clean.npy --rate 500")
    left = np.load("clean.npy") - wanted
    assert nmse_db(left - left.mean(), unwanted) < -35  # the mean of the pulses cannot be told from an offset


def test_a_path_that_outlasts_the_taps_keeps_the_plain_fit(tapwise):
    x = noise(5000)
    unwanted = lfilter([1], [1, -0.8], x)  # 12 taps follow lag zero, and 0.8^24 is -23 dB
    np.save("pair.npy", np.c_[x, unwanted])
    assert tapwise("cancel pair.npy -o clean.npy --rate 500 --json").json["reduction_db"] > 22


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--rate 500 --delay 400", "--delay 400 is longer than the signal's 360 seconds"),
        ("--rate 500 --tail 0.5", "--tail must be a number in [0.8, 32], not 0.5"),
        ("--rate 8000 --suppress --delay -11", "--delay must be a number in [-10, 60], not -11"),
    ],
)
def test_options_are_refused_in_the_units_that_they_were_given_in(tapwise, options, cause):
    np.save("pair.npy", noise((180_000, 2)))
    assert cause in tapwise(f"cancel pair.npy -o clean.npy {options}").fault
