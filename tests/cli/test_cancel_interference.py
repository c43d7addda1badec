"""`cancel` on hum and on sensors: the method follows the signals, and the wanted one is known."""

import numpy as np
import pytest
from calls import talk
from scipy.signal import butter, lfilter
from signals import nmse_db, noise

from tapwise.cancellation import inputs, methods


def heartbeat(time):
    return np.exp(-(((time % 0.79 - 0.4) / 0.012) ** 2)) + 0.01 * noise(len(time), 3)


def mains(time, hertz, wander=0.0):
    """Its phase."""
    return 2 * np.pi * np.cumsum(hertz + wander * np.sin(time / 2)) * time[1]


def hum(phase, harmonics=(1, 2, 3, 5)):
    return sum(0.3 / k * np.sin(k * phase + k) for k in harmonics)


@pytest.fixture
def cancel(tapwise):
    def run(x, d, rate):
        np.save("pair.npy", np.c_[x, d])
        references = ",".join(map(str, range(1, np.c_[x].shape[1] + 1)))
        report = tapwise(f"cancel pair.npy --reference {references} -o clean.npy --rate {rate} --json").json
        return np.load("clean.npy"), report

    return run


def assert_clean_to_the_ends(left, unwanted, bound):
    for part in (slice(None), slice(len(left) // 50), slice(-len(left) // 50, None)):
        assert nmse_db(left[part], unwanted[part]) < bound


@pytest.mark.parametrize("rate", [250, 360, 16000])
def test_wandering_hum_goes_with_its_harmonics_at_any_rate(cancel, rate):
    time = np.arange(8 * rate) / rate
    wanted, phase = talk(8) if rate > 1000 else heartbeat(time), mains(time, 60, wander=0.3)
    clean, report = cancel(np.sin(phase) + 0.01 * noise(len(time)), wanted + hum(phase, (1, 2, 3)), rate)
    assert (report["filter"], report["hum_hz"]) == ("Hum", [pytest.approx(60, abs=0.3)])
    assert_clean_to_the_ends(clean - wanted, hum(phase, (1, 2, 3)), -20)


@pytest.mark.parametrize("kind", ["nominal", "offset", "square", "strong third", "glitch", "three phases"])
def test_any_likeness_of_the_mains_serves_as_the_reference(cancel, kind):
    time = np.arange(20_000) / 1000
    wanted, phase = heartbeat(time), mains(time, 50.05, wander=0.05)
    reference = {
        "nominal": np.sin(mains(time, 50)),
        "offset": 2048 + 100 * np.sin(phase),
        "square": np.sign(np.sin(phase)),
        "strong third": 0.3 * np.sin(phase) + np.sin(3 * phase),
        "glitch": np.sin(phase) + 80 * (time == 7),
        "three phases": np.sin(phase[:, None] + np.arange(3) * 2 * np.pi / 3),
    }[kind]
    assert_clean_to_the_ends(cancel(reference, wanted + hum(phase), 1000)[0] - wanted, hum(phase), -20)


@pytest.mark.parametrize(
    ("rate", "hertz", "harmonics"),
    [(250, 50.2, (1, 2)), (360, 59.9, (1,)), (1000, 49.95, (2, 4, 6)), (16000, 60, (1, 3, 5))],
)
def test_mains_hum_goes_without_a_reference(tapwise, rate, hertz, harmonics):
    time = np.arange(8 * rate) / rate
    wanted, unwanted = talk(8) if rate > 1000 else heartbeat(time), hum(mains(time, hertz, wander=0.03), harmonics)
    np.save("lead.npy", 3 + wanted + unwanted)
    report = tapwise(f"cancel lead.npy -o clean.npy --rate {rate} --json").json
    assert report["hum_hz"] == [pytest.approx(hertz, abs=0.05)]
    assert_clean_to_the_ends(np.load("clean.npy") - 3 - wanted, unwanted, -20)


def test_a_table_of_leads_needs_the_word_that_none_is_a_reference(tapwise):
    time = np.arange(5000) / 500
    wanted, unwanted = np.c_[heartbeat(time), 0.05 * noise(5000)], np.outer(hum(mains(time, 50), (1, 3)), [1, -0.4])
    np.save("leads.npy", wanted + unwanted)
    assert "Mains at 50 Hz" in tapwise("cancel leads.npy --hum -o clean.npy --rate 500 --plot hum.png").out
    assert nmse_db(np.load("clean.npy") - wanted, unwanted) < -25
    assert "--rate" in tapwise("cancel leads.npy --hum -o clean.npy").fault
    assert "need a reference" in tapwise("cancel leads.npy --hum --taps 4 -o clean.npy --rate 500").fault


@pytest.mark.parametrize("signal", [heartbeat(np.arange(5000) / 500), noise(5000), noise(30), np.ones(5000)])
def test_a_signal_without_hum_or_reference_is_untouched(tapwise, signal):
    np.save("lead.npy", signal)
    assert "No mains hum" in tapwise("cancel lead.npy -o clean.npy --rate 500").out
    np.testing.assert_array_equal(np.load("clean.npy"), signal)


def test_two_tones_both_go_and_a_signal_without_them_stays(cancel):
    time = np.arange(10_000) / 500
    wanted, first, second = heartbeat(time), mains(time, 60), mains(time, 87)
    both = hum(first, (1, 2)) + hum(second, (1,))
    assert nmse_db(cancel(np.sin(first) + np.sin(second), wanted + both, 500)[0] - wanted, both) < -25
    assert nmse_db(cancel(np.sin(first), wanted, 500)[0] - wanted, wanted) < -30


def test_a_long_record_is_solved_in_pieces_without_seams(cancel, monkeypatch):
    monkeypatch.setattr(inputs, "PIECE", 1 << 16)
    monkeypatch.setattr(methods, "OVERLAP", 1 << 13)
    time = np.arange(200_000) / 250
    wanted, phase = 0.1 * noise(len(time)), mains(time, 50, wander=0.1)
    assert abs(cancel(np.sin(phase), wanted + hum(phase, (1,)), 250)[0] - wanted).max() < 0.03


@pytest.mark.parametrize("kind", ["hum", "a moment of hum", "narrow band"])
def test_the_signal_keeps_its_offset_which_counts_for_nothing(cancel, kind):
    time = np.arange(100 if kind == "a moment of hum" else 5000) / 500
    x = lfilter(*butter(4, 0.1), noise(6000))[-5002:] if kind == "narrow band" else np.sin(np.arange(len(time) + 2) / 2)
    wanted, unwanted = 37 + 0.003 * noise(len(time), 1), 0.3 * x[:-2]
    clean, report = cancel(2.5 + x[2:], wanted + unwanted, 500)
    left = clean - wanted
    assert abs(left.mean()) < abs(unwanted.mean()) + 1e-3  # the mean of the interference cannot be told apart
    assert abs(left - left.mean()).max() < 0.1 * abs(unwanted).max()
    assert report["reduction_db"] == pytest.approx(10 * np.log10(unwanted.var() / clean.var()), abs=0.5)


def test_a_short_path_gets_a_short_filter_even_at_the_rate_of_sound(cancel):
    x, wanted = noise(60_000), 0.3 * noise(60_000, 1)
    clean, report = cancel(x, wanted + lfilter([1, 0.5], 1, x), 20_000)
    assert report["filter"] == "RLS"
    assert nmse_db(clean - wanted, wanted) < -24


def test_a_long_path_gets_a_long_filter_even_at_a_slow_rate(cancel):
    x, wanted = noise(30_000), 0.03 * noise(30_000, 1)
    unwanted = lfilter([0.2], [1, -0.98], x)
    clean, report = cancel(x, wanted + unwanted, 500)
    assert report["filter"] == "EchoCanceller"
    assert nmse_db(clean - wanted, unwanted) < -20


def test_the_steps_of_a_reference_are_not_taken_for_offsets(cancel):
    x, wanted = np.repeat(noise(600), 50), 0.02 * np.sin(0.05 * np.arange(30_000))
    unwanted = lfilter(noise(40, 1) * 0.9 ** np.arange(40), 1, x)
    left = cancel(x, wanted + unwanted, 500)[0] - wanted
    assert nmse_db(left - left.mean(), unwanted) < -25


def test_a_late_sensor_is_found(cancel):
    x, wanted = noise(5200), 0.1 * noise(5000, 1)
    clean, report = cancel(x[:-200], wanted + x[200:], 500)
    assert report["delay_samples"] == [-200]
    assert nmse_db((clean - wanted)[:-200], x) < -25
