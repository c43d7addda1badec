"""Tables with names and times."""

import subprocess
import sys

import numpy as np
import polars
import pytest
from signals import noise

import tapwise as tw

pandas = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
INPUTS, TARGETS = ["valve", "heater"], ["level", "heat"]


@pytest.fixture
def log():
    x = noise((600, 2))
    times = pandas.date_range("2024-03-31", periods=600, freq="20ms", tz="Europe/Oslo")
    return pandas.DataFrame(np.c_[x, x @ [[1, 3], [2, -4]]], times, INPUTS + TARGETS)


def by_fit(log):
    return tw.RLS(1).fit(log[INPUTS], log[TARGETS])


def by_records(log):
    records = (log[INPUTS][:300], log[TARGETS][:300]), (log[INPUTS[::-1]][300:], log[TARGETS[::-1]][300:])
    return tw.RLS(1).fit(records=iter(records), ridge=0)


def by_adapt(log):
    f = tw.RLS(1)
    f.adapt(log[INPUTS][:300], log[TARGETS][:300])
    output = f.adapt(log[300:], log[TARGETS[::-1]][300:]).output
    np.testing.assert_allclose(output, log[TARGETS[::-1]][300:], atol=0.01)
    return f


@pytest.mark.parametrize("learn", [by_fit, by_records, by_adapt])
def test_columns_are_found_by_name_and_results_keep_the_index(learn, log, tmp_path):
    learn(log).save(tmp_path / "f.json")
    f = tw.load(tmp_path / "f.json")
    assert f.labels == {"input": INPUTS, "target": TARGETS, "rate": 50}
    for table in (log[INPUTS[::-1]], log.assign(shift="night"), log.convert_dtypes()):
        pandas.testing.assert_frame_equal(f.predict(table, measured=log[:5]), log[TARGETS], atol=0.01)
        np.testing.assert_allclose(f.filter(table), log[TARGETS], atol=0.01)
    np.testing.assert_allclose(f.predict(polars.DataFrame(log[INPUTS[::-1]].to_dict("list"))), log[TARGETS], atol=0.01)
    assert type(f.predict(log[INPUTS].to_numpy())) is np.ndarray


def test_missing_or_doubled_columns_are_refused(log):
    f = by_fit(log)
    with pytest.raises(ValueError, match="no column 'heater'"):
        f.predict(log[["valve", "level"]])
    with pytest.raises(ValueError, match="more than one column 'valve'"):
        f.adapt(log[["valve", *INPUTS]], log[TARGETS])
    assert f.samples == len(log)


def test_a_series_comes_back_and_its_name_is_free(log):
    f = tw.StateSpace(1).fit(log["valve"], (2 * log["valve"]).rename("flow"))
    for x in (log["heater"], log[["heater"]]):
        pandas.testing.assert_series_equal(f.predict(x), (2 * log["heater"]).rename("flow"), atol=1e-4)


def test_numbered_columns_are_names_too():
    x = pandas.DataFrame(noise((100, 2)))
    f = tw.RLS(1).fit(x, x * [1, 2])
    pandas.testing.assert_frame_equal(f.predict(x[[1, 0]]), x * [1, 2], atol=1e-6)
    assert "rate" not in f.labels


def test_learning_afresh_takes_the_new_names(log):
    f = by_fit(log).fit(log[TARGETS], log[INPUTS])
    assert f.labels["input"] == TARGETS
    f.reset()
    f.adapt(log["valve"], log["level"])
    assert f.labels["input"] == ["valve"]


@pytest.mark.parametrize(
    ("index", "rate"),
    [
        (pandas.to_timedelta(np.arange(600) / 48000, "s"), 48000),
        (pandas.period_range("2024-01-01", periods=600, freq="h"), 1 / 3600),
        (pandas.Index(np.arange(600) / 8, name="Time (ms)"), 8000),
        (pandas.Index(np.arange(600) / 8, name="depth"), None),
        (pandas.MultiIndex.from_product([["a", "b"], range(300)]), None),
        (pandas.Index([f"row {n}" for n in range(600)], name="time"), None),
    ],
)
def test_a_time_index_gives_the_rate(index, rate, log):
    assert by_fit(log.set_axis(index)).freeze().rate == rate


def test_gaps_and_other_rates_are_remarked_on(log):
    with pytest.warns(UserWarning, match="lost rows: 1"):
        f = by_fit(log.drop(log.index[100]))
    assert f.labels["rate"] == 50
    with pytest.warns(UserWarning, match="does not rise evenly"):
        f.predict(log[::-1])
    with pytest.warns(UserWarning, match="at 25 Hz, but the model at 50 Hz"):
        by_fit(log).predict(log[::2])


@pytest.mark.parametrize(("inputs", "targets"), [np.s_[:-40, 40:], np.s_[::-1, ::-1]])
def test_series_are_joined_by_their_times(log, inputs, targets):
    x, d = log["valve"], log["valve"].shift(1, fill_value=0)
    with pytest.warns(UserWarning, match="by the times|in order"):
        f = tw.RLS(2).fit(x[inputs], d[targets])
    np.testing.assert_allclose(f.weights, [0, 1], atol=0.02)


def test_a_stream_at_other_times_and_a_column_of_dates_are_refused(log):
    with pytest.raises(ValueError, match="different times in their index"):
        tw.RLS(1).adapt(log["valve"][1:], log["level"][:-1])
    with pytest.raises(ValueError, match="'stamp' holds no numbers"):
        tw.RLS(1).fit(log.reset_index(names="stamp"), log["level"].to_numpy())


def test_arrays_import_no_pandas():
    program = "import sys; sys.modules['pandas'] = None; import tapwise as tw; print(tw.NLMS(1).predict([1.0]))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[0.]\n"
