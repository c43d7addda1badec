import shutil

import numpy as np
import pytest
import soundfile
from opening import open_signal
from scipy.io import loadmat, savemat, wavfile

from tapwise.io.blocks import BLOCK
from tapwise.io.formats import READERS
from tapwise.io.pairs import open_pair
from tapwise.io.recording import read

NOISE = np.random.default_rng(0).uniform(-1, 1, (2 * BLOCK + 77, 4))
A, B, C, D = NOISE[:200].T


def test_every_measured_record_loads(records):
    paths = [path for path in records.rglob("*.*") if path.suffix != ".md"]
    assert len(paths) > 40
    for path in paths:
        signals = read(path)
        if path.suffix == ".wav":
            rate, samples = wavfile.read(path)
            assert signals.rate == rate
            truth = [samples / 32768]
        elif path.suffix == ".flac":
            truth = [soundfile.read(path)[0]]
        elif path.suffix == ".npz":
            with np.load(path) as saved:
                vectors = [array for array in saved.values() if array.ndim and array.dtype.kind in "iuf"]
            truth = [column for array in vectors for column in array.reshape(len(array), -1).T]
        elif path.suffix == ".mat":
            truth = [v.ravel() for name, v in loadmat(path).items() if name[0] != "_" and v.size > 1]
        else:
            lines = path.read_text().strip().splitlines()[path.suffix == ".csv" :]
            truth = np.array(
                [line.replace(",", " ").split()[: len(lines[1].replace(",", " ").split())] for line in lines], float
            ).T
            if path.stem in ("foetal_ecg", "exchanger"):
                truth = truth[1:]
            elif "amplifiers" in path.parts:
                truth = [truth[0] + 1j * truth[1]]
        np.testing.assert_equal(list(signals.values()), list(truth), err_msg=str(path))
    assert {open_pair([path]).rate for path in (records / "wiener-hammerstein").iterdir()} == {51200}


@pytest.mark.parametrize(
    ("name", "subtype", "bits"), [("a.wav", "PCM_U8", 8), ("a.WAV", "PCM_24", 24), ("a.flac", "PCM_16", 16)]
)
def test_stereo_is_input_then_target(name, subtype, bits):
    soundfile.write(name, NOISE[:, :2], 8000, subtype)
    pair = open_pair([name])
    assert (pair.rate, pair.length) == (8000, len(NOISE))
    np.testing.assert_allclose(np.transpose(pair.read()), NOISE[:, :2], rtol=0, atol=2.0 ** (1 - bits))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.mat", lambda name: savemat(name, {"u": A[None], "y": B[:, None], "Fs": 100, "note": "text"})),
        ("a.mat", lambda name: savemat(name, {"d": B, "t": np.arange(200) / 100, "x": A})),
        ("a.mat", lambda name: savemat(name, {"data": {"u": A, "y": B}, "Ts": 0.01})),
        ("a.npz", lambda name: np.savez(name, u=A, y=B, rate=100)),
        ("a.npy", lambda name: np.save(name, [np.arange(200) / 100, A, B])),
        ("a.npy", lambda name: np.save(name, np.rec.fromarrays([A, B, np.arange(200) / 100], names="u,y,t"))),
    ],
)
def test_arrays(name, save):
    save(name)
    pair = open_pair([name])
    assert pair.rate == 100
    np.testing.assert_array_equal(pair.read(), [A, B])


def test_integers_are_not_scaled_and_infinity_is_placed():
    np.savez("a.npz", u=np.array([3, -32768], np.int16), y=[1, np.inf])
    assert read("a.npz", "u")["u"].tolist() == [3.0, -32768.0]
    with pytest.raises(ValueError, match="sample 2, y: 'inf'"):
        read("a.npz")


def test_pickles_are_refused():
    np.save("a.npy", np.array([{}, 1], object))
    np.savez("a.npz", u=np.array([{}, 1], object))
    for name in "a.npy", "a.npz":
        with pytest.raises(ValueError, match=r"cannot read.*object|no plain vector"):
            read(name)


@pytest.mark.parametrize("suffix", [*(suffix[1:] for suffix in READERS), "csv", "csv.gz", "zip"])
@pytest.mark.parametrize("content", [None, b"", bytes(range(256))])
def test_missing_empty_and_foreign_files_are_named(tmp_path, suffix, content):
    if content is not None:
        (tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=f"a.{suffix}"):
        read(f"a.{suffix}")


def test_names_and_numbers_choose():
    np.savez("a.npz", t=np.arange(200) / 8, Left=A, right=B, more=np.c_[C, D])
    x, d = open_pair(["a.npz"], ["RIGHT", "more"], 2).read()
    np.testing.assert_array_equal(x, np.c_[B, C, D])
    np.testing.assert_array_equal(d, A)
    np.testing.assert_array_equal(open_pair(["a.npz"], "2, 3,4").read()[1], D)
    with pytest.raises(
        ValueError, match=r"Left \(column 2\), right \(column 3\), more 1 \(column 4\).*with --from and --to"
    ):
        open_pair(["a.npz"], options=("--from", "--to"))
    with pytest.raises(ValueError, match=r"--input: there is no signal '1'.*time or index in t"):
        open_pair(["a.npz"], 1, 2)
    with pytest.raises(ValueError, match="the same signal, Left"):
        open_pair(["a.npz"], "left", 2)


def test_one_signal_is_chosen_by_the_channels_needed():
    np.savez("a.npz", u=A, y=B)
    np.testing.assert_array_equal(open_signal("a.npz", channels=1).read(), A)
    np.testing.assert_array_equal(open_signal("a.npz", channels=2).read(), np.c_[A, B])
    with pytest.raises(ValueError, match="choose with --input"):
        open_signal("a.npz")


def test_the_same_signal_twice_is_named():
    soundfile.write("a.wav", A, 8000)
    shutil.copy("a.wav", "b.wav")
    for other in "a.wav", "b.wav":
        with pytest.raises(ValueError, match="the same"):
            open_pair(["a.wav", other])


def test_unequal_rates_are_refused():
    soundfile.write("a.wav", A, 44100)
    soundfile.write("b.wav", B, 48000)
    with pytest.raises(ValueError, match=r"a.wav is at 44100 Hz and b.wav at 48000 Hz; --resample"):
        open_pair(["a.wav", "b.wav"])


@pytest.mark.parametrize("inputs", [100, BLOCK, len(NOISE)])
@pytest.mark.parametrize("pad", [False, True])
def test_unequal_lengths_give_the_overlap_or_zeros(inputs, pad):
    targets = BLOCK + 5
    np.save("x.npy", NOISE[:inputs, :2])
    np.savetxt("d.txt", NOISE[:targets, 2])
    pair = open_pair(["x.npy", "d.txt"], pad=pad)
    x, d = map(np.concatenate, zip(*pair.blocks(), strict=True))
    shared = min(inputs, targets)
    np.testing.assert_array_equal(d, NOISE[: targets if pad else shared, 2])
    np.testing.assert_array_equal(x, np.pad(NOISE[:shared, :2], [(0, len(d) - shared), (0, 0)]))
    (note,) = pair.notes
    assert f"{inputs:,} samples and d.txt has {targets:,}" in note
    assert ("zeros" if len(d) > shared else "overlap") in note
