"""Tables as instruments, loggers and spreadsheets lay them out."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tapwise.io.pairs import open_pair
from tapwise.io.recording import read

N = np.arange(200)
T = N / 1000
U, Y = np.random.default_rng(0).standard_normal((2, len(N))).round(5)
STAMPS = [f"2024-03-01 10:{n // 60:02}:{n % 60:02}" for n in N]
SIDE = ["Points,200,", "Sample Interval,1e-3,s", "Trigger Point,20,", ",,", "Source,CH1,", "Probe,10,"] + [",,"] * 194
SEGMENT = (
    "Channels\t2\t\nSamples\t200\t200\nX0\t0.0E+0\t0.0E+0\nDelta_X\t0.001\t0.001\n***End***\nX_Value\ta\tb\tComment"
)

LAYOUTS = {
    "period in the units row": ("X,a,b,Start,Increment,\nSequence,Volt,Volt,-0.1,1e-3,", N, U, Y, ""),
    "period in the names row": ("a,b,t0 = -1e-1, tInc = 1e-3,", U, Y, "", ""),
    "time named by its unit alone": ("Length,Analog:200\nSource,a,b\nSecond,Volt,Volt", T, U, Y),
    "units in brackets": ("Time,a,b\n(ms),(V),(mV)\n", N, U, Y),
    "units of all kinds": ("Time,a,b\nms,furlong,m3/h", N, U, Y),
    "names, units and processing": (
        '"Logger","CR","7","x"\n"t","RECORD","a","b"\n"s","RN","V","V"\n"","","Avg","Avg"',
        T,
        N,
        U,
        Y,
    ),
    "Campbell's, where no unit repeats": (
        '"TOA5","CR","7","x"\n"t","RECORD","a","b"\n"TS","RN","mV","kg"\n"","","Smp","Avg"',
        T,
        N,
        U,
        Y,
    ),
    "a dated line above": ("Scope,7,Waveform\nSegments,1,Size,200\n#1,24-Feb-2016 16:34:36,0\nTime,a,b", T, U, Y),
    "settings in a comment": ("#Device: 2\n#Sample rate: 1e+03Hz\n#Range: 1 V/div\n\na,b", U, Y),
    "a rate in samples a second": ("Model,4\nSample Rate,1 kSa/s\na,b", U, Y),
    "settings for each channel": ("Range,2.5,2.5\nOffset,0.0,0.1\nSample Interval,0.001,0.001\nLabel,a,b", "", U, Y),
    "an empty first column": (SEGMENT.replace("\t", ","), "", U, Y),
    "time again for each channel": ("X_Value,a,X_Value,b,Comment", T, U, T, Y),
    "flags as numbers": ("t,a,a_quality,b,b status", T, U, 192 * (N != 7), Y, "0"),
    "flags of one name": ("t,a,Quality,b,Quality", T, U, "192", Y, "192"),
    "flags as words": ("t,a,Quality,b,Quality", T, U, "Good", Y, "Good"),
    "dates too coarse, beside times": ("when,time (ms),a,b", STAMPS[0], N, U, Y),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("marks", [",.", ";,", "\t.", "\t,"])
def test_layouts(saved, layout, marks):
    path = Path(saved(*LAYOUTS[layout]))
    path.write_text(path.read_text().translate(str.maketrans(",.", marks)))
    signals = read(path)
    np.testing.assert_equal(dict(signals), {"a": U, "b": Y})
    assert signals.rate == 1000


@pytest.mark.parametrize("columns", [(SIDE, T, U, "", SIDE, T, Y, ""), (SIDE, U, Y), (T, U, T, Y)])
def test_settings_and_times_beside_unnamed_samples(saved, columns):
    signals = read(saved("", *columns))
    np.testing.assert_array_equal(list(signals.values()), [U, Y])
    assert signals.rate == 1000


def test_one_channel_after_an_empty_column(saved):
    signals = read(saved("Delta_X\t0.001\n***End***\nX_Value\ta\tComment", "", U, separator="\t"))
    np.testing.assert_equal((dict(signals), signals.rate), ({"a": U}, 1000))


def test_headings_again_between_timed_segments(saved):
    halves = [Path(saved(SEGMENT, T[part], U[part], Y[part], separator="\t")).read_text() for part in np.s_[:30, 30:]]
    Path("a.lvm").write_text("\t\n".join(halves))
    signals = read("a.lvm")
    np.testing.assert_equal(dict(signals), {"a": U, "b": Y})
    assert "left out" in signals.notes[-1]


@pytest.mark.parametrize("head", ["date time u y", "time u y"])
def test_dates_between_blanks(saved, head):
    signals = read(saved(head, STAMPS, U, Y, separator=" "))
    np.testing.assert_equal((dict(signals), signals.rate), ({"u": U, "y": Y}, 1))


@pytest.mark.parametrize("columns", [("x-axis,1,2\nsecond,Volt,Volt", T, U, Y), ("Uhr,1,2", T, U, Y), ("1,2", U, Y)])
def test_a_name_wins_over_a_position(saved, columns):
    np.testing.assert_equal(dict(read(saved(*columns), 2, 1)), {"2": Y, "1": U})


def test_a_flag_answers_to_its_name_and_a_status_may_be_a_signal(saved):
    name = saved("u,u_flag,pump_status", U, N % 2, N % 3)
    assert list(read(name)) == ["u", "pump_status"]
    np.testing.assert_array_equal(read(name, "u_flag")["u_flag"], N % 2)


def test_a_switch_is_a_signal_where_one_is_needed_or_named(saved):
    switch = np.where(U > 0, "TRUE", "FALSE")
    np.testing.assert_equal(dict(read(saved("t,heater,y", T, switch, Y))), {"heater": U > 0, "y": Y})
    assert list(read(saved("u,heater,y", U, switch, Y))) == ["u", "y"]
    np.testing.assert_array_equal(read("a.csv", "heater")["heater"], U > 0)


def test_row_numbers_without_a_name_and_a_name_without_values(saved):
    np.testing.assert_equal(dict(read(saved('"u","y"', [f'"{n + 1}"' for n in N], U, Y))), {"u": U, "y": Y})
    with pytest.raises(ValueError, match=r"y of a\.csv holds no numbers"):
        read(saved("u,y", U, ""), "y")


def test_a_signal_in_each_row(saved):
    np.testing.assert_equal(dict(read(saved("", *np.c_[["u", "y"], [U, Y]].T))), {"u": U, "y": Y})


@pytest.mark.parametrize("places", [0, 2])
@pytest.mark.parametrize("marks", [",.", ".,", " ,", "\N{NO-BREAK SPACE},", "'."])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_thousands(saved, places, marks, separator):
    if (separator, marks, places) == (",", ".,", 0):
        marks = ",."  # Between commas a point is always a decimal point.
    u, y = (900 + 200 * np.array([U, -Y])).round(places)
    cells = [[f'"{v:,.{places}f}"'.translate(str.maketrans(",.", marks)) for v in signal] for signal in (u, y)]
    np.testing.assert_equal(dict(read(saved(f"u{separator}y", *cells, separator=separator))), {"u": u, "y": y})


def test_a_doubtful_mark_is_settled_by_another_column_or_the_option(saved):
    cells = [f'"{value:,}"' for value in 1000 + 7 * N % 99]
    assert read(saved("u,y", cells, U))["u"][1] == 1007
    assert read(saved("u,y", cells, cells), decimal=".")["u"][1] == 1007
    assert read("a.csv", decimal=",")["u"][1] == 1.007


def test_a_code_among_three_decimals_does_not_make_them_thousands(saved):
    warmth = np.where(N == 9, -999, (21 + U).round(3))
    cells = [f"{value:.3f}".replace("-999.000", "-999") for value in warmth]
    np.testing.assert_array_equal(read(saved("a\tb", cells, cells, separator="\t"))["a"], warmth)


def test_one_column_with_commas_is_one_signal(saved):
    warmth = (21 + U).round(1)
    np.testing.assert_equal(dict(read(saved("heat", [str(v).replace(".", ",") for v in warmth]))), {"heat": warmth})
    with pytest.raises(ValueError, match=r"a.csv holds only u \(column 2\).*give a second file"):
        open_pair([saved("t,u", T, U)])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(saved, encoding):
    signals = read(saved("t (µs)\tdébit (m³)\tT (°C)", 2 * N, U, Y, separator="\t", encoding=encoding))
    np.testing.assert_equal((dict(signals), signals.rate), ({"débit (m³)": U, "T (°C)": Y}, 5e5))


@pytest.mark.parametrize(("encoding", "names"), [("cp1251", ["вход", "выход"]), ("cp932", ["入力", "出力"])])
def test_other_code_pages_keep_their_signals_and_if_named_their_names(saved, encoding, names):
    np.testing.assert_array_equal(list(read(saved(",".join(names), U, Y, encoding=encoding)).values()), [U, Y])
    assert list(read("a.csv", encoding=encoding)) == names


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only there")
def test_a_forked_process_reads_too_and_unneeded_readers_are_not_imported(saved):
    program = (
        "import os, signal, sys; from tapwise.io.recording import read\n"
        "read('a.csv')\n"
        "if not os.fork(): signal.alarm(20); os._exit(len(read('a.csv')))\n"
        "heavy = {'h5py', 'python_calamine', 'scipy', 'sigmf', 'soundfile', 'soxr'}\n"
        "print(os.waitstatus_to_exitcode(os.wait()[1]), heavy & sys.modules.keys())"
    )
    saved("t,u,y", T, U, Y)
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "2 set()\n"
