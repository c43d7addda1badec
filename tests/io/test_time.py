"""Times put rows in order, cut them at gaps, and give the rate."""

import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import pytest
import soundfile
from opening import open_signal

from tapwise.io.blocks import BLOCK
from tapwise.io.pairs import open_pair
from tapwise.io.recording import read
from tapwise.io.source import Reading

N = np.arange(400)
U, Y = np.random.default_rng(0).standard_normal((2, len(N)))


def check(signals, rate, rows=N, starts=()):
    """All but these rows are missing."""
    np.testing.assert_array_equal(list(signals.values()), np.where(np.isin(N, rows), [U, Y], np.nan))
    assert signals.rate == (rate and pytest.approx(rate, rel=1e-12))
    assert list(signals.starts) == list(starts)


def dates(form, seconds=600, first=datetime(2024, 2, 11, 22)):
    return [(first + timedelta(seconds=seconds * n)).strftime(form) for n in N.tolist()]


def timed(times, **signals):
    np.savez("a.npz", time=times, **signals)
    return read("a.npz")


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f+05:30", "%Y/%m/%d %H:%M", "%Y%m%dT%H%M%S", "%y/%m/%d %H:%M:%S"),
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M:%S", "%d-%b-%Y %H:%M:%S", '"%B %d, %Y %I:%M %p"'),
        *("%a %b %d %H:%M:%S %Y", "%Y-%m-%d %H:%M:%S UTC", "%H:%M:%S", "%H:%M:%S:000", "%d/%m/%Y,%H:%M:%S"),
        *("%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%d_%H%M%S", "%Y%m%d %H%M%S"),
    ],
)
@pytest.mark.parametrize("way", [1, -1])
def test_dates_in_any_form_and_either_order(saved, form, way):
    head = "day,clock,u,y" if ",%H" in form else "when,u,y"
    check(read(saved(head, dates(form)[::way], U[::way], Y[::way])), 1 / 600)


@pytest.mark.parametrize(
    ("name", "times", "rate"),
    [
        ("timestamp", 1709251200 + N / 50, 50),
        ("stamp", 1709251200000 + 20 * N, 50),
        ("ts", 1709251200000000 + 20000 * N, 50),
        ("time", 1709251200000000000 + 20000000 * N, 50),
        ("millis", 12345 + 20 * N, 50),
        ("Elapsed time [min]", N / 2, 1 / 30),
        ("Uhr (ms)", 4 * N, 250),
        ("Date", 45352 + N / 4, 1 / 21600),
        ("timestamp", 45352 + N / 1440, 1 / 60),
        ("time", [f"{n // 600:02}:{n % 600 / 10:04.1f}" for n in 5 * N], 2),
        ("time", [f"0 days 00:{n // 60:02}:{n % 60:02}" for n in N], 1),
        ("DATE", dates("%Y%m%d", 86400), 1 / 86400),
        ("millis", 20240101 + 20 * N, 50),
        ("day", np.datetime64("2023-01-01") + N, 1 / 86400),
    ],
)
def test_numbers_and_durations_that_are_time(saved, name, times, rate):
    check(read(saved(f"{name},u,y", times, U, Y)), rate)
    check(read(saved(f"{name},u,y", times[::-1], U[::-1], Y[::-1])), rate)


def test_the_user_s_word_wins_and_a_conflict_is_noted(saved):
    name = saved("time,ticks,u,y", 10 * N, 4 * N, U, Y)
    assert "taken as seconds; time_unit=" in read(name).notes[0]
    assert read(name, rate=100).notes == ["a.csv: it is taken at the rate given, 100 Hz, and not at its own, 0.1 Hz"]
    check(read(name, "u", "y", rate=100), 100)
    check(read(name, "u", "y", time_unit="ms"), 100)
    check(read(name, time="ticks", time_unit="us"), 250000)
    check(read(name, time=2), 0.25)
    assert list(read(name, time="none")) == ["time", "ticks", "u", "y"]
    with pytest.raises(ValueError, match="no column 'clock'"):
        read(name, time="clock")


def test_microseconds_since_a_start_are_no_dates(saved):
    signals = read(saved("timestamp,u,y", 900_000_000 + 4000 * N, U, Y))
    assert "has no unit" in signals.notes[0]
    check(read("a.csv", time_unit="us"), 250)


def test_times_that_cannot_be_read_are_refused_unless_they_are_waived(saved):
    name = saved("time,u,y", [f"day 3 at {n}h" for n in N], U, Y)
    with pytest.raises(ValueError, match=r"line 2, time: 'day 3 at 0h' does not tell the time.*time=\"none\""):
        read(name)
    check(read(name, time="none"), None)


def test_a_row_without_its_time_is_placed(saved):
    with pytest.raises(ValueError, match="line 9, u: this row has no time"):
        read(saved("time,u,y", np.where(N == 7, "", N), U, Y))


def test_roles_rest_on_the_whole_column(saved):
    rows = np.arange(5000)
    feed, heat = 5.0 + 2 * (rows > 4990), 50 - 30 * np.exp(-rows / 900)
    signals = read(saved("T,rate,fs,u", heat, feed, "8", np.sin(rows)))
    np.testing.assert_equal((dict(signals), signals.rate), ({"T": heat, "rate": feed, "u": np.sin(rows)}, 8))
    assert read("a.csv", "fs")["fs"].tolist() == [8] * 5000


def test_times_overrule_a_setting_unless_it_explains_their_unit(saved):
    check(read(saved("Sample rate,100\ntime,u,y", 10 * N, U, Y)), 100)
    signals = read(saved("Sample rate,100\ntime,u,y", 0.06 * N, U, Y))
    check(signals, 1 / 0.06)
    assert "a setting says 100 Hz" in signals.notes[0]


@pytest.mark.parametrize(
    ("head", "form"), [("stamp", "%Y%m%d%H"), ("date,hour", "%F,%H"), ("Year,Month,Day,Hour", "%Y,%m,%d,%H")]
)
def test_dates_in_digits_and_in_parts(saved, head, form):
    check(read(saved(f"{head},u,y", dates(form.replace("%F", "%Y-%m-%d"), 3600), U, Y)), 1 / 3600)


@pytest.mark.parametrize("rows", [np.arange(800), np.r_[0:800:2, 1:800:2]])
def test_rows_of_time_tag_and_value_become_signals(saved, rows):
    columns = N.repeat(2), np.tile(["u", "y"], len(N)), np.c_[U, Y].ravel()
    check(read(saved("time,tag,value", *(column[rows] for column in columns))), 1)
    check(read(saved("time,state,u,y", N // 2, np.where(U > 0, "up", "down"), U, Y)), 2)  # only a coarse clock
    check(read(saved("time,name,u,y", N % 200, np.where(N < 200, "first", "second"), U, Y)), 1, starts=[200])


def test_tags_that_are_logged_on_change_are_held(saved):
    drive = np.repeat(np.random.default_rng(0).integers(0, 4, 40), 10).astype(float)
    heat = np.round(np.convolve(drive, np.ones(25) / 5)[:400])
    rows = sorted(
        (n, tag, v[n]) for tag, v in (("u", drive), ("y", heat)) for n in np.flatnonzero(np.diff(v, prepend=-1))
    )
    signals = read(saved("time,tag,value", *zip(*rows, strict=True)))
    np.testing.assert_equal(dict(signals), {"u": drive[: rows[-1][0] + 1], "y": heat[: rows[-1][0] + 1]})


@pytest.mark.parametrize("last_fast_row", [29, 30])
def test_a_logger_that_slows_at_rest_has_its_stepped_input_held_and_its_target_missing(saved, last_fast_row):
    current = np.tile(np.repeat([-3.0, 2, 0], [10, 20, 70]), 4)
    rows = np.flatnonzero((last_fast_row >= N % 100) | (last_fast_row % 10 == N % 10) | (N % 100 == 99))
    signals = read(saved("time,u,y", rows, current[rows], Y[rows]))
    np.testing.assert_equal(dict(signals), {"u": current, "y": np.where(np.isin(N, rows), Y, np.nan)})


def test_a_slower_input_is_interpolated_if_smooth_and_otherwise_held(saved):
    times, slow = np.array(dates("%Y-%m-%d %H:%M")), np.s_[::3]
    target = saved("time,y", times, Y, name="b.csv")
    x, _ = open_pair([saved("time,u", times[slow], np.sin(N / 30)[slow]), target]).read()
    np.testing.assert_allclose(x, np.sin(N / 30), atol=2e-3)
    np.testing.assert_equal(open_pair([saved("time,u", times[slow], U[slow]), target]).read(), (U[N // 3 * 3], Y))


def test_a_time_that_comes_twice_begins_a_record_and_drops_nothing():
    check(timed(N - (N >= 30), u=U, y=Y), 1, starts=[30])


def test_signals_may_take_turns_in_columns_or_under_a_number(saved):
    times, is_u, values = N.repeat(2) + np.tile([0, 0.01], 400), np.tile([True, False], 400), np.c_[U, Y].ravel()
    check(read(saved("time,u,y", times, np.where(is_u, values, ""), np.where(is_u, "", values))), 1)
    check(read(saved("time,channel,value", times, 2 - is_u, values), "channel 1", "channel 2"), 1)


def test_signals_that_are_named_like_times_or_their_parts_stay_signals(saved):
    check(read(saved("date,hour,min,max", dates("%Y-%m-%d,%H", 3600), U, Y)), 1 / 3600)
    check(read(saved("hour,minute,second,u,y", "10", N // 60, N % 60, U, Y)), 1)
    assert list(read(saved("u,pump_time", U, np.cumsum(U > 0)))) == ["u", "pump_time"]
    assert list(read(saved("time,channel,value", N, N // 7 % 3, Y))) == ["channel", "value"]
    assert "setpoint rises steadily" in read(saved("setpoint,u,y", N / 2, U, Y)).notes[0]


def test_a_log_half_a_step_later_loses_no_row(saved):
    times = N + np.random.default_rng(0).uniform(-0.05, 0.05, (2, len(N))) + [[0], [0.5]]
    x, d = open_pair([saved("time,u", times[0], U), saved("time,y", times[1], Y, name="b.csv")]).read()
    assert len(x) >= 398 and np.isin(x, U).all() and np.isin(d, Y).all()


def test_logs_side_by_side_keep_their_own_times(saved):
    signals = read(saved("time,u,time,y", N, U, N + 5, Y))
    np.testing.assert_equal(dict(signals), {"u": np.r_[U, [np.nan] * 5], "y": np.r_[[np.nan] * 5, Y]})


def test_uneven_steps_of_rough_signals_are_not_interpolated():
    signals = timed(np.cumsum(np.random.default_rng(5).uniform(0.5, 1.5, len(N))), u=U, y=Y)
    np.testing.assert_equal(dict(signals), {"u": U, "y": Y})
    assert signals.rate == pytest.approx(1, rel=0.05)


def test_packets_that_arrive_late_and_in_bunches_are_one_record():
    arrivals = np.maximum.accumulate(8 * (N // 8 + 1) + np.random.default_rng(0).integers(0, 2, 400) + 12 * (N == 200))
    signals = timed(arrivals / 250, u=U, y=Y)
    np.testing.assert_equal(dict(signals), {"u": U, "y": Y})
    assert signals.rate == pytest.approx(250, rel=0.01)


def test_a_change_of_offset_is_no_gap(saved):
    winter, summer = dates("%Y-%m-%dT%H:%M+01:00"), dates("%Y-%m-%dT%H:%M+02:00", first=datetime(2024, 2, 11, 23))
    check(read(saved("time,u,y", winter[:99] + summer[99:], U, Y)), 1 / 600)


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
@pytest.mark.parametrize("seconds", [60, 600])
def test_days_under_13_are_settled_by_the_rows_or_do_not_matter(saved, form, seconds):
    check(read(saved("when,u,y", dates(form, seconds, datetime(2024, 2, 3)), U, Y)), 1 / seconds)


def test_a_late_row_settles_the_order_of_day_and_month(saved):
    times = [(datetime(2024, 2, 12, 22) + timedelta(seconds=n)).strftime("%m/%d/%Y %H:%M:%S") for n in range(7300)]
    signals = read(saved("when,u", times, np.sin(range(7300))))
    assert (signals.rate, signals.notes) == (1, [])


def test_dates_that_the_rows_do_not_settle_are_refused(saved):
    with pytest.raises(ValueError, match="day-first or month-first"):
        read(saved("day,u", [f"01/{n:02}/2024" for n in range(1, 12)], U[:11]))


def test_a_bad_date_is_placed(saved):
    times = dates("%Y-%m-%d %H:%M")
    times[300] = "2024-02-31 10:00"
    with pytest.raises(ValueError, match="line 302, when: '2024-02-31 10:00' is not a time"):
        read(saved("when,u", times, U))


@pytest.mark.parametrize("jitter", [0, 0.2])
@pytest.mark.parametrize("way", [1, -1])
def test_lost_rows_are_missing_samples(saved, jitter, way):
    rows = np.r_[:100, 101:250, 290:400]
    times = (N + np.random.default_rng(1).uniform(-jitter, jitter, len(N))) / 10
    name = saved("t,u,y", *(column[rows][::way] for column in (times, U, Y)))
    with pytest.warns(UserWarning) as said:
        signals = read(name)
    check(signals, 10, rows)
    assert any("lost rows: 41" in str(each.message) for each in said)
    pair = open_pair([name])
    np.testing.assert_equal(pair.records(), signals.records)
    np.testing.assert_equal((list(pair.blocks()), pair.starts), ([(U[rows], Y[rows])], [100, 249]))


def test_rows_with_a_time_and_nothing_else_are_missing(saved):
    rows, cells = np.r_[:100, 120:400], np.array([U, Y], object)
    cells[:, 100:120] = ""
    name = saved("time,u,y", dates("%Y-%m-%d %H:%M"), *cells)
    check(read(name), 1 / 600, rows)


def test_a_gap_anywhere_in_a_long_record_is_found():
    starts = [BLOCK - 1, BLOCK + 50, 2 * BLOCK, 2 * BLOCK + 999]
    steps = np.ones(2 * BLOCK + 1000)
    steps[starts] = 2, 1000, 2, 5
    signals = timed(np.cumsum(steps) / 8000, u=np.sin(np.arange(len(steps))))
    assert (signals.rate, signals.starts, open_signal("a.npz").starts) == (8000, [BLOCK + 51], starts)


@pytest.mark.parametrize(
    "times",
    [
        N + np.random.default_rng(2).uniform(-0.4, 0.4, len(N)),
        N + 0.15 * np.random.default_rng(3).standard_normal(len(N)),
        np.cumsum(np.random.default_rng(4).normal(1, 0.03, len(N))),
        np.where(N % 50 == 20, N + 0.9, N),  # A late reading, and the next on time.
        np.round(N * 1.25) / 1.25,
        np.round(N * 1.05) / 1.05,
        N // 10 * 10,
        N // 16 * 16 + N % 16 / 100,  # Stamped in bunches, as they arrive.
    ],
)
def test_jitter_and_rounded_times_change_nothing(times):
    signals = timed(times / 100, u=U, y=Y)
    np.testing.assert_array_equal(list(signals.values()), [U, Y])
    assert (signals.rate, signals.notes) == (pytest.approx(100, rel=0.003), [])


@pytest.mark.parametrize(
    "steps",
    [
        np.r_[0.01 * 2.0 ** np.arange(7), np.ones(900)],
        np.random.default_rng(5).uniform(0.5, 1.5, 2 * BLOCK + 9),
        np.exp(np.sin(np.arange(900) / 30)),
    ],
)
def test_uneven_steps_are_resampled(steps):
    times = np.cumsum(steps) * 1e-6
    signals = timed(times, u=np.sin(1e5 * times), y=np.exp(5e4j * times))
    even = times[0] + np.arange(len(signals["u"])) / signals.rate
    assert abs(times[-1] - even[-1]) < 1 / signals.rate < 1.5e-6 and not signals.starts
    assert np.std(signals["u"] - np.sin(1e5 * even)) < 1e-3 and np.std(signals["y"] - np.exp(5e4j * even)) < 1e-3
    assert "resampled" in signals.notes[0]


def test_resampling_does_not_ring_at_an_edge_or_bridge_an_outage():
    times = np.cumsum(np.random.default_rng(6).uniform(0.1, 2, 300))
    times = np.r_[times[:100], times[99] + 1e-6, times[100:200], times[200:] + 5000]
    signals = timed(times, u=np.arange(301) >= 100)
    assert (signals["u"].min(), signals["u"].max(), len(signals.starts)) == (0, 1, 1)
    assert len(signals["u"]) < 400


def test_rows_out_of_order_are_sorted_and_runs_that_overlap_are_records():
    for rows in np.random.default_rng(7).permutation(N), np.roll(N, 150), np.r_[:9, 10, 9, 11:400]:
        check(timed(N[rows] / 10, u=U[rows], y=Y[rows]), 10)
    check(timed(N % 250 / 10, u=U, y=Y), 10, starts=[250])
    with pytest.raises(ValueError, match="out of order"):
        timed(np.random.default_rng(8).permutation(N // 2), u=U)


def test_signals_that_resemble_time_are_left_alone(saved):
    cooling, sweep = 20 + 60 * np.exp(-N / 90), np.r_[:5000, 5000:0:-1] / 8
    np.testing.assert_equal(dict(read(saved("u,T", U, cooling))), {"u": U, "T": cooling})
    np.testing.assert_equal(dict(read(saved("time,u,T", N, U, -cooling))), {"u": U, "T": -cooling})
    np.testing.assert_equal(dict(read(saved("v,i", sweep, np.sin(sweep)))), {"v": sweep, "i": np.sin(sweep)})
    ramp = N + 50.0 * (N > 99)
    np.testing.assert_equal(open_pair([saved("v,i", ramp, U)], "v", "i").records(), [(ramp, U)])
    check(read(saved("day,u,y", ["2024-03-01"] * 150 + ["2024-03-09"] * 250, U, Y)), None)


def test_lost_rows_show_in_an_index(saved):
    rows = np.r_[:100, 105:400]
    check(read(saved("n,u,y", rows, U[rows], Y[rows])), None, rows)


def test_a_counter_that_wraps_cuts_nothing(saved):
    check(read(saved("sample,u,y", N % 128, U, Y)), None)


def test_two_dated_logs_are_paired_by_their_dates(saved):
    times = dates("%Y-%m-%d %H:%M")
    early, late = saved("time,u", times, U), saved("time,y", times[30:], Y[30:], name="b.csv")
    np.testing.assert_array_equal(open_pair([early, late]).read(), [U[30:], Y[30:]])
    np.testing.assert_array_equal(open_pair([late, early]).read(), [Y[30:], U[30:]])
    np.testing.assert_array_equal(open_pair([late, early], pad=True).read(), [Y * (N >= 30), U])
    for rows in (
        np.r_[:50, 60:400],
        np.r_[0:400:7],
        np.r_[0, np.sort(np.random.default_rng(0).permutation(N)[:60]), 399],
    ):
        rows = np.unique(rows)
        pair = open_pair([early, saved("time,y", np.array(times)[rows], Y[rows], name="b.csv")])
        np.testing.assert_equal(pair.records(), [(U, np.where(np.isin(N, rows), Y, np.nan))])
    with pytest.raises(ValueError, match="share no times"):
        open_pair([early, saved("time,y", dates("2025-%m-%d %H:%M"), Y, name="b.csv")])


@pytest.mark.parametrize("rate", [8000, 44100, 96000])
def test_an_unlike_rate_is_resampled_if_asked(rate):
    def tones(rate):
        return 0.3 + 0.2 * np.sin(2 * np.pi * np.outer(np.arange(2 * rate) / rate, [440, 3000])).sum(1)

    soundfile.write("x.wav", tones(rate), rate, "DOUBLE")
    soundfile.write("d.wav", -tones(48000), 48000, "DOUBLE")
    pair = open_pair(["x.wav", "d.wav"], reading=Reading(resample=True))
    x, d = pair.read()
    assert (len(x), pair.rate) == (96000, 48000) and "resampled" in pair.notes[0]
    np.testing.assert_allclose(x[2000:-2000], -d[2000:-2000], atol=1e-5)


def test_a_long_reversed_log_streams_in_constant_memory():
    rows = np.arange(3_000_000)[::-1]
    np.save("a.npy", np.rec.fromarrays([rows / 8, rows % 7], names="time,u"))
    tracemalloc.start()
    signal = open_signal("a.npy")
    firsts = [block[0] for block in signal.blocks()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (firsts, signal.rate) == ([n % 7 for n in range(0, len(rows), BLOCK)], 8)
    assert peak < rows.nbytes / 2
