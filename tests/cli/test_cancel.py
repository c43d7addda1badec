import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from calls import echo, room, talk, voice
from scipy.signal import lfilter
from signals import nmse_db, noise

import tapwise as tw

RATE = 16000
FAR, OTHER = talk(10), talk(10, seed=2)
NEAR = np.r_[np.zeros(7 * RATE), 0.5 * talk(3, seed=1)]


@pytest.fixture
def call(tapwise):
    soundfile.write("far.wav", FAR, RATE)
    soundfile.write("mic.flac", 0.5 * echo(FAR, room(4000)) + NEAR, RATE, "PCM_24")


def test_the_result_is_the_near_end_in_the_signals_format(tapwise, call):
    report = tapwise("cancel far.wav mic.flac -o clean.flac --json --plot call.png").json
    (clean, rate), (microphone, _) = soundfile.read("clean.flac"), soundfile.read("mic.flac")
    assert (len(clean), rate, soundfile.info("clean.flac").subtype) == (len(NEAR), RATE, "PCM_24")
    assert nmse_db(clean - NEAR, NEAR) < -20
    assert report["reduction_db"] == pytest.approx(-nmse_db(clean, microphone), abs=0.01)
    assert report["delay_ms"] == pytest.approx([250], abs=0.1)
    assert Path("call.png").exists()


def test_it_says_what_it_found_and_pads_a_short_reference(tapwise, call):
    soundfile.write("far.wav", FAR[:-100], RATE)
    outcome = tapwise("cancel far.wav mic.flac -o clean.wav")
    assert "Reduced by" in outcome.out and "Delay 250 ms" in outcome.out
    assert "lengths differ" in outcome.err
    assert soundfile.info("clean.wav").frames == len(NEAR)


def test_several_reference_files_and_a_stereo_signal(tapwise, call):
    soundfile.write("other.wav", OTHER, RATE)
    heard = 0.5 * (echo(FAR, room(800)) + echo(OTHER, room(2400, seed=1)))
    soundfile.write("stereo.wav", np.c_[heard, NEAR], RATE, "DOUBLE")
    report = tapwise("cancel far.wav other.wav stereo.wav -o clean.wav --json").json
    clean = soundfile.read("clean.wav")[0]
    assert report["delay_ms"] == pytest.approx([50, 150], abs=0.1)
    assert nmse_db(clean[:, 0], heard) < -20
    np.testing.assert_array_equal(clean[:, 1], NEAR)


@pytest.mark.parametrize("option", ["", "--delay 1.5"])
def test_an_echo_two_seconds_late_is_found(tapwise, call, option):
    soundfile.write("late.wav", 0.5 * echo(FAR, room(2 * RATE)), RATE)
    report = tapwise(f"cancel far.wav late.wav -o clean.wav {option} --json").json
    assert report["delay_ms"] == pytest.approx([2000], abs=0.1)
    assert report["final_reduction_db"] > 25


def test_an_unrelated_reference_leaves_the_signal_alone(tapwise, call):
    soundfile.write("other.wav", OTHER, RATE)
    assert "No trace" in tapwise("cancel far.wav other.wav -o clean.wav").out
    np.testing.assert_array_equal(soundfile.read("clean.wav")[0], soundfile.read("other.wav")[0])


@pytest.mark.parametrize("late", [2400, 40_000])
def test_a_reference_that_was_logged_late_is_found(tapwise, late):
    heard = 0.5 * echo(FAR, room(0))
    soundfile.write("pair.wav", np.c_[np.r_[np.zeros(late), FAR[:-late]], heard], RATE, "FLOAT")
    report = tapwise("cancel pair.wav -o clean.wav --json").json
    assert report["delay_samples"] == pytest.approx([-late], abs=1)
    covered = slice(-late - RATE // 20)  # the reference lacks the end
    assert nmse_db(soundfile.read("clean.wav")[0][covered], heard[covered]) < -30


def test_suppressing_removes_what_a_rattle_leaves(tapwise):
    far = voice(6, 120)
    heard = 0.5 * echo(far * (1 + 0.3 * noise(len(far), 9)), room(900))
    soundfile.write("pair.wav", np.c_[far, heard], RATE)
    plain, more = (tapwise(f"cancel pair.wav -o clean.wav --json {option}").json for option in ("", "--suppress"))
    assert more["reduction_db"] > plain["reduction_db"] + 15
    assert soundfile.info("clean.wav").frames == len(far)


def test_a_slow_table_is_clean_from_its_first_row(tapwise):
    time, x = np.arange(3000) / 250, noise((3000, 2))
    wanted = 0.2 * np.sin(7 * time)
    d = wanted + lfilter([0, 0, 1, 0.4], 1, x[:, 0]) + np.r_[x[1:, 1], 0]
    np.savetxt("leads.csv", np.c_[time, x, d], delimiter=",", header="time,a,b,lead", comments="")
    report = tapwise("cancel leads.csv --reference a,b -o clean.csv --json --plot leads.svg").json
    result = tw.read("clean.csv")
    assert (report["filter"], report["delay_samples"], result.rate) == ("RLS", [2, -1], 250)
    # Exact least squares with these 32 weights fits -14.9 dB of this sine by chance, so -15 cannot be asked for.
    assert nmse_db(result["cleaned"] - wanted, wanted) < -14
    assert abs(result["cleaned"] - wanted).max() < 0.1


def test_a_long_table_is_followed_as_it_changes(tapwise):
    x = noise(100_000, dtype=complex)
    np.save("radio.npy", np.c_[x, x * np.where(np.arange(len(x)) < 70_000, 1j, -0.5) + 1e-3 * noise(len(x), 1)])
    assert tapwise("cancel radio.npy -o clean.npy --taps 4 --json").json["final_reduction_db"] > 50


def test_without_a_rate_it_asks_for_one(tapwise):
    np.save("call.npy", np.c_[FAR, echo(FAR, room(4000))])
    assert "give --rate" in tapwise("cancel call.npy -o clean.npy").err
    assert tapwise("cancel call.npy -o clean.npy --rate 16000 --json").json["reduction_db"] > 25


@pytest.mark.parametrize("samples", [1, 300])
def test_a_moment_of_sound_comes_back_whole(tapwise, samples):
    soundfile.write("pair.wav", np.c_[np.zeros(samples), np.full(samples, 0.25)], RATE)
    assert tapwise("cancel pair.wav -o clean.wav --json --plot pair.png").json["reduction_db"] == 0
    np.testing.assert_array_equal(soundfile.read("clean.wav")[0], np.full(samples, 0.25))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("far.wav far.wav", "the same"),
        ("slow.wav mic.flac", "8000 Hz and mic.flac at 16000 Hz"),
        ("far.wav mic.flac --tail 9", "tail must be"),
        ("far.wav mic.flac --tail 0.1 --taps 8", "--tail is for"),
        ("far.wav mic.flac --suppress --taps 8", "--suppress is for"),
        ("tiny.npy --taps 8", "need 80 samples"),
    ],
)
def test_refusals_name_their_cause_and_write_nothing(tapwise, call, arguments, cause):
    soundfile.write("slow.wav", FAR, 8000)
    np.save("tiny.npy", noise((20, 2)))
    assert cause in tapwise(f"cancel {arguments} -o clean.npy").fault
    assert not Path("clean.npy").exists()


def test_the_foetal_heart_is_uncovered(tapwise, records, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["heartbeat.py", str(records / "small" / "foetal_ecg.dat")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "heartbeat.py"))
    lines = capsys.readouterr().out.splitlines()[-3:]
    mother, before, after = (int(line.split(": ")[1].split()[0]) for line in lines)
    assert before == pytest.approx(mother, abs=3)
    assert 1.4 < mother / after < 1.9  # a foetal heart beats much faster


@pytest.mark.parametrize("case", ["hum", "other units", "converter counts"])
def test_tables_as_instruments_give_them(tapwise, case):
    wanted, x = 0.1 * noise(20_000), noise((20_000, 2), 1)
    if case == "hum":
        x = np.sin(np.pi / 10 * np.arange(20_000))[:, None].round(6)
    d = wanted + lfilter([0.5, 0.3], 1, x.sum(1))
    x = {"hum": x, "other units": x * [1, 1e-5], "converter counts": x + 2048}[case]
    np.savetxt("x.csv", x, delimiter=",")
    np.savetxt("d.csv", d + 2048 * (case == "converter counts"))
    assert tapwise(f"cancel x.csv d.csv --reference {'1' if case == 'hum' else '1,2'} -o clean.npy").status == 0
    assert nmse_db(np.load("clean.npy") - 2048 * (case == "converter counts") - wanted, wanted) < -15
