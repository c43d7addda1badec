"""Each format, written by another library than the one that reads it where there is one."""

import bz2
import gzip
import json
import lzma
import sys
import tarfile
import zipfile
from datetime import datetime, time, timedelta
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import openpyxl
import pyarrow
import pytest
import soundfile
from pyarrow import parquet
from scipy import sparse
from scipy.io import savemat

from tapwise.io.blocks import BLOCK
from tapwise.io.formats import packing
from tapwise.io.pairs import open_pair
from tapwise.io.recording import read

N = np.arange(100)
U, Y = np.random.default_rng(0).uniform(-1, 1, (2, len(N))).round(6)
DATES = [datetime(2024, 3, 1, 23) + timedelta(minutes=n) for n in N.tolist()]


def check(signals, rate, **truth):
    np.testing.assert_equal(list(signals.items()), list((truth or {"u": U, "y": Y}).items()))
    assert signals.rate == (rate and pytest.approx(rate, rel=1e-12))


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


@pytest.mark.parametrize(
    "times", [DATES, [date.time() for date in DATES], [date - DATES[0] for date in DATES], (60 * N).tolist()]
)
def test_a_workbook_with_a_title_a_margin_and_totals(times):
    rows = [[None, *row] for row in zip(times, U, Y, strict=True)]
    sheet = [["Trial 3"], [], [None, "Time", "u", "y"], *rows, [], [None, "Mean", U.mean(), Y.mean()]]
    check(read(workbook(notes=[["Gain", 2], ["Begun", time(9)]], data=sheet)), 1 / 60)


def test_a_sheet_is_chosen_and_a_cell_is_placed():
    name = workbook(
        first=[["u", "y"], *zip(U, Y, strict=True)], Second=[["u"], [1.095], [950], ["#N/A"], ["over"], [1.09]]
    )
    assert "sheet= chooses Second" in read(name).notes[0]
    for sheet in "second", 2:
        with pytest.raises(ValueError, match="line 5, u: 'over'"):
            read(name, sheet=sheet)
    with pytest.raises(ValueError, match="its sheets are first, Second"):
        read(name, sheet="third")


def test_a_workbook_s_numbers_are_never_in_doubt_and_text_is_read_too():
    check(read(workbook(a=[["u", "y"], [1.095, "0,5"], [950, "-1,25"]])), None, u=[1.095, 950], y=[0.5, -1.25])
    check(read(workbook(a=[["u;y"], *([f"{u};{y}"] for u, y in zip(U, Y, strict=True))])), None)


@pytest.mark.parametrize("times", [DATES, list(map(str, DATES)), [date - DATES[0] for date in DATES]])
def test_parquet(times):
    columns = {"u": U, "tag": ["a"] * 100, "y": Y, "pairs": [[1, 2]] * 100, "time": times}
    parquet.write_table(pyarrow.table(columns)[::-1], "a.parquet", row_group_size=30)
    signals = read("a.parquet")
    check(signals, 1 / 60)
    assert "pairs is left out" in signals.notes[0]


def test_parquet_without_arrow_says_what_to_install(monkeypatch):
    parquet.write_table(pyarrow.table({"u": [1, None, 3]}), "a.parquet")
    check(read("a.parquet"), None, u=[1, np.nan, 3])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ValueError, match=r"tapwise\[parquet\]"):
        read("a.parquet")


def test_a_workbook_s_times_run_past_midnight_and_a_stray_cell_is_named():
    book = openpyxl.Workbook()
    for row in [("time", "u", "y"), *zip(0.98 + N / 1440, U, Y, strict=True)]:
        book.active.append(row)
    for cell in book.active["A"][1:]:
        cell.number_format = "h:mm:ss"
    book.active["ZZ1"] = " "
    book.save("a.xlsx")
    check(read("a.xlsx"), 1 / 60)
    book.active["XFD9000"] = " "
    book.save("a.xlsx")
    with pytest.raises(ValueError, match="column XFD and row 9000"):
        read("a.xlsx")


@pytest.mark.parametrize(("suffix", "pack"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress)])
def test_compressed_tables(saved, suffix, pack):
    packed = pack(Path(saved("t,u,y", N / 8, U, Y, encoding="utf-16")).read_bytes())
    Path(f"a.csv.{suffix}").write_bytes(packed)
    check(read(f"a.csv.{suffix}"), 8)
    Path(f"a.csv.{suffix}").write_bytes(packed[:-20])
    with pytest.raises(ValueError, match=r"cannot read a\.csv"):
        read(f"a.csv.{suffix}")


def test_a_zipped_table(saved):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(saved("u,y", U, Y))
    check(read("a.zip"), None)


def hdf5_that_was_never_filled(name):
    with h5py.File(name, "w") as file:
        file.create_dataset("u", (10**12,), float, chunks=(1000,), compression="gzip")


def zip_of_zeros(name):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", bytes(10**6))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.gz", lambda name: Path(name).write_bytes(gzip.compress(b"1,2\n" * 10**6))),
        ("a.mat", lambda name: savemat(name, {"a": {"u": np.zeros(10**6)}}, do_compression=True)),
        ("a.parquet", lambda name: parquet.write_table(pyarrow.table({"u": np.zeros(10**6)}), name)),
        ("a.h5", hdf5_that_was_never_filled),
        *((name, zip_of_zeros) for name in ("a.xlsx", "a.zip")),
        ("a.npz", lambda name: np.savez_compressed(name, u=np.random.default_rng(0).random(10**5) < 1e-2)),
    ],
)
def test_what_unpacks_past_the_limit_is_refused(monkeypatch, name, save):
    monkeypatch.setattr(packing, "FREE", 1000)
    save(name)
    with pytest.raises(ValueError, match=f"^{name} unpacks to more than"):
        read(name)


def cells(*items):
    array = np.empty((1, len(items)), object)
    array[0, :] = items
    return array


def structures(*items):
    return np.array([[tuple(item.values()) for item in items]], [(field, "O") for field in items[0]])


def save_v73(name, variables):
    hdf5storage.savemat(name, variables, store_python_metadata=False, truncate_existing=True)


@pytest.mark.parametrize("save", [savemat, save_v73])
@pytest.mark.parametrize(
    "variables",
    [
        {"tout": N / 8, "yout": np.c_[U, Y]},
        {"data": {"Ts": 0.125, "name": "rig", "u": U, "y": Y}},
        {"scope": {"signals": structures({"values": U, "size": 1.0}, {"values": Y, "size": 1.0}), "time": N / 8}},
        {"both": cells(U, Y), "fs": 8.0, "unset": np.empty((0, 0))},
        {"log": structures(*({"t": n / 8, "u": U[n], "y": Y[n]} for n in N[::-1]))},
    ],
)
def test_matlab_structures_and_cells(save, variables):
    save("a.mat", variables)
    pair = open_pair(["a.mat"])
    np.testing.assert_equal((pair.read(), pair.rate), ([U, Y], 8))


@pytest.mark.parametrize("save", [savemat, save_v73])
def test_each_experiment_keeps_its_own_time(save):
    save("a.mat", {"run": structures({"t": N / 8, "u": U}, {"t": N[::-1] / 2, "u": 1j * Y[::-1]})})
    check(read("a.mat", "run(1).u"), 8, **{"run(1).u": U})
    check(read("a.mat", "run(2).u"), 2, **{"run(2).u": 1j * Y})
    assert read("a.mat").rate is None


def test_numbers_that_are_not_read_are_named():
    savemat("a.mat", {"data": {"u": U, "y": Y, "cube": np.ones((3, 3, 3)), "gain": 2}, "grid": sparse.eye(3)})
    signals = read("a.mat", "u", "y")
    check(signals, None)
    assert all(name in " ".join(signals.notes) for name in ("data.cube", "data.gain", "grid"))


@pytest.mark.parametrize("name", ["a.mat", "a.xls"])
def test_text_under_another_name_is_a_table(saved, name):
    check(read(saved("u\ty", U, Y, separator="\t", name=name)), None)


def test_hdf5_with_attributes_and_links():
    with h5py.File("a.h5", "w") as file:
        file["rig/u"], file["rig/y"], file["rig/loop"] = U, Y, file["/"]
        file["rig/u"].attrs["XInc"], file["rig"].attrs["operator"] = 0.125, "me"
        file["elsewhere"] = h5py.ExternalLink("b.h5", "/u")
    signals = read("a.h5", "u", "y")
    check(signals, 8)
    assert "elsewhere is left out" in signals.notes[0]


def test_hdf5_units_scales_and_missing_values():
    with h5py.File("a.h5", "w") as file:
        file["time"], file["u"] = 10 * N, np.where(N == 7, -999, N % 9).astype("i2")
        file["time"].attrs["units"] = "ms"
        file["u"].attrs.update(scale_factor=0.5, add_offset=20.0, _FillValue=-999, units="K")
    check(read("a.h5"), 100, u=np.where(N == 7, np.nan, 20 + N % 9 / 2))
    assert read("a.h5").units == {"u": "K"}


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.mat"])
def test_only_what_is_asked_for_is_read(monkeypatch, name):
    monkeypatch.setattr(packing, "FREE", 10**5)
    variables = {"u": U, "y": Y, "zeros": np.zeros(10**6, "i1")}
    np.savez_compressed("a.npz", **variables)
    savemat("a.mat", variables, do_compression=True)
    with h5py.File("a.h5", "w") as file:
        for key, values in variables.items():
            file.create_dataset(key, data=values, compression="gzip")
    check(read(name, "u", "y"), None)
    with pytest.raises(ValueError, match="unpacks to more than"):
        read(name)


def test_octave_s_text_and_an_archive_of_two_recordings_are_refused():
    Path("a.mat").write_text("# Created by Octave 9.2.0\n# name: u\n# type: matrix\n 1\n 2\n")
    with tarfile.open("a.sigmf", "w") as archive:
        for name in "tx/tx.sigmf-meta", "rx/rx.sigmf-meta":
            archive.addfile(tarfile.TarInfo(name))
    for name, cause in ("a.mat", "-v7"), ("a.sigmf", r"2 recordings \(tx, rx\)"):
        with pytest.raises(ValueError, match=cause):
            read(name)


STEPS = np.random.default_rng(1).integers(-128, 128, (len(N), 2))


@pytest.mark.parametrize(
    ("datatype", "samples"),
    [
        ("cf32_le", (STEPS / 128).astype("<f4")),
        ("cf64_be", (STEPS / 128).astype(">f8")),
        ("ci16_le", (256 * STEPS).astype("<i2")),
        ("ci8", STEPS.astype("i1")),
        ("cu8", (STEPS + 128).astype("u1")),
    ],
)
def test_radio_captures_with_and_without_their_description(datatype, samples):
    about = {"core:datatype": datatype, "core:sample_rate": 2e6, "core:version": "1.0.0"}
    captures = [{"core:sample_start": 0}, {"core:sample_start": 60}]
    Path("a.sigmf-meta").write_text(json.dumps({"global": about, "captures": captures, "annotations": []}))
    with pytest.raises(ValueError, match=r"a\.sigmf-meta"):
        read("a.sigmf-meta")
    for name in "a.sigmf-data", "a.bin", f"a.{datatype}":
        samples.tofile(name)
    described = read("a.sigmf-meta"), read("a.sigmf-data")
    for signals in *described, read("a.bin", raw=datatype, rate=2e6), read(f"a.{datatype}", rate=2e6):
        np.testing.assert_equal((list(signals.values()), signals.rate), ([STEPS @ [1, 1j] / 128], 2e6))
    assert described[0].starts == [60]


def test_bytes_after_a_capture_are_no_samples():
    about = {"core:datatype": "ci8", "core:version": "1.0.0", "core:trailing_bytes": 8}
    Path("a.sigmf-meta").write_text(json.dumps({"global": about, "captures": [], "annotations": []}))
    Path("a.sigmf-data").write_bytes(STEPS.astype("i1").tobytes() + b"the end.")
    np.testing.assert_equal(read("a.sigmf-meta")["channel 1"], STEPS @ [1, 1j] / 128)


def test_raw_pcm():
    (256 * STEPS).astype("<i2").tofile("a.pcm")
    np.testing.assert_array_equal(list(read("a.pcm", raw="s16", channels=2).values()), STEPS.T / 128)
    for options, cause in (
        ({}, "raw"),
        ({"raw": "s13"}, "raw= must be"),
        ({"raw": "s24"}, "whole number of samples"),
    ):
        with pytest.raises(ValueError, match=cause):
            read("a.pcm", **options)


def test_stereo_declared_as_i_and_q():
    soundfile.write("a.wav", np.c_[U, Y], 8000, "DOUBLE")
    check(read("a.wav", iq=True), 8000, IQ=U + 1j * Y)
    soundfile.write("a.wav", U, 8000)
    with pytest.raises(ValueError, match="even number of channels"):
        read("a.wav", iq=True)


def test_mp3_in_blocks_is_mp3_read_whole():
    soundfile.write("a.mp3", 0.3 * np.sin(np.arange(5 * BLOCK) / 9), 44100)  # A tone's frames lean on earlier ones.
    np.testing.assert_allclose(read("a.mp3")["channel 1"], soundfile.read("a.mp3")[0], atol=1e-6)
