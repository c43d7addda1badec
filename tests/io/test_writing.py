from pathlib import Path

import numpy as np
import pytest
import soundfile
from opening import open_signal

from tapwise.io.blocks import BLOCK
from tapwise.io.formats import audio
from tapwise.io.recording import read
from tapwise.io.writing import writing

A, B = np.random.default_rng(0).uniform(-1, 1, (2, BLOCK + 100))


@pytest.fixture(autouse=True)
def sound(in_scratch_folder):
    soundfile.write("in.wav", A, 8000, "PCM_16")


def save(path, like="in.wav", **signals):
    with writing(path, list(signals), like=open_signal(like)) as writer:
        for part in np.s_[:0], np.s_[:1], np.s_[1:]:
            writer.write(*(signal[part] for signal in signals.values()))
    return writer.notes


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_audio_passes_through_unchanged(subtype):
    soundfile.write("in.wav", np.c_[A, B], 22050, subtype)
    assert save("out.wav", output=open_signal("in.wav").read()) == []
    assert (soundfile.info("out.wav").subtype, soundfile.info("out.wav").samplerate) == (subtype, 22050)
    np.testing.assert_array_equal(soundfile.read("out.wav")[0], soundfile.read("in.wav")[0])


def test_a_loud_result_is_never_clipped():
    loud = np.r_[A[:-1], -3]
    (note,) = save("out.wav", output=loud)
    assert "float" in note
    np.testing.assert_allclose(soundfile.read("out.wav")[0], loud, atol=1e-7)
    with pytest.raises(ValueError, match="FLAC would clip"):
        save("out.flac", output=loud)
    assert sorted(path.name for path in Path().iterdir()) == ["in.wav", "out.wav"]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.mat", "out.npz"])
def test_named_and_complex_signals_read_back_with_their_rate(name):
    save(name, output=A + 1j * B, error=B)
    signals = read(name)
    assert signals.rate == 8000
    np.testing.assert_equal(dict(signals), {"output": A + 1j * B, "error": B})


def test_npy_keeps_single_precision():
    np.save("in.npy", A.astype(np.float32))
    save("out.npy", "in.npy", output=np.c_[A, B], error=A)
    np.testing.assert_array_equal(np.load("out.npy"), np.c_[A, B, A].astype(np.float32), strict=True)


def test_a_table_keeps_its_style_and_time():
    Path("in.csv").write_text("Time (ms);u\n10,5;1,5\n11;2\n11,5;-1\n")
    save("out.csv", "in.csv", **{"=y": np.array([[0.25, 1], [-1, 2], [3, 4]])})
    assert Path("out.csv").read_text() == "Time (ms);'=y_1;'=y_2\n10,5;0,25;1\n11;-1;2\n11,5;3;4\n"


def test_inputs_are_not_overwritten_under_any_name():
    Path("link.wav").symlink_to("in.wav")
    with pytest.raises(ValueError, match="is an input"):
        save("link.wav", output=B)


@pytest.mark.parametrize(
    ("name", "signal", "cause"),
    [("out.xlsx", A, "must end in"), ("out.wav", A, "not known"), ("out.npy", np.r_[A, np.nan], "not finite")],
)
def test_a_refusal_keeps_the_old_file(name, signal, cause):
    np.save("in.npy", A)
    Path(name).write_text("old")
    with pytest.raises(ValueError, match=cause):
        save(name, "in.npy", output=signal)
    assert (Path(name).read_text(), len(list(Path().iterdir()))) == ("old", 3)


@pytest.mark.parametrize(("subtype", "bits"), [("PCM_U8", 8), ("PCM_16", 16), ("PCM_24", 24)])
@pytest.mark.parametrize("name", ["out.wav", "out.aiff"])
def test_pcm_is_rounded_to_the_nearest_step(name, subtype, bits):
    soundfile.write("in.wav", A, 8000, subtype)
    save(name, output=np.r_[0.99 * B[:-2], -1, 1])
    error = (soundfile.read(name)[0] - np.r_[0.99 * B[:-2], -1, 1]) * 2 ** (bits - 1)
    assert abs(error[:-1]).max() <= 0.5 and error[-1] == -1


def test_past_32_bit_sizes_wav_becomes_rf64_and_aiff_is_refused(monkeypatch):
    monkeypatch.setattr(audio, "LARGEST", len(A))
    save("out.wav", output=B)
    assert (soundfile.info("out.wav").format, soundfile.info("out.wav").frames) == ("RF64", len(B))
    with pytest.raises(ValueError, match="AIFF holds at most 4 GiB"):
        save("out.aiff", output=B)


def test_raw_complex_floats():
    save("out.cf32", output=A + 1j * B)
    np.testing.assert_array_equal(np.fromfile("out.cf32", "<c8"), (A + 1j * B).astype(np.complex64))


@pytest.mark.parametrize("day", ["2024-03-{}", "{}/03/2024", "03/{}/2024"])
def test_dates_are_carried_along_in_order_and_in_their_own_form(saved, day):
    times = [f"{day.format(13)} 23:59:59.5", f"{day.format(14)} 00:00:00", f"{day.format(14)} 00:00:00.5"]
    save("out.csv", saved("when,u", times[::-1], [3, 1, 2]), y=np.array([4, 5, 6.5]))
    assert Path("out.csv").read_text() == f"when,y\n{times[0]},4\n{times[1]},5\n{times[2]},6.5\n"


def test_quoted_decimal_commas_do_not_become_extra_columns(saved):
    like = open_signal(saved("u,y", ['"0,5"', '"1,25"'], [1, 2]), "u")
    with writing("out.csv", ["y"], like=like) as writer:
        writer.write(like.read())
    assert Path("out.csv").read_text() == "y\n0.5\n1.25\n"
