"""The exported JSON opens as a model that does all but learn."""

import json
import pickle

import numpy as np
import pytest
from scipy.interpolate import PPoly
from scipy.signal import lfilter
from signals import cascade, nmse_db, noise, through
from stages import equations, frozen

import tapwise as tw
from tapwise.model.stages import Curves, Taps
from tapwise.report.view import View

X, IQ = noise(2000) + 4, noise((2000, 2), 1, complex)
LAGGING = lfilter([0, 0.1], [1, -0.9], np.tanh(X - 4))
CASES = {
    "complex": (lambda: tw.RLS(4, delay=-2, bias=True), IQ, through([1, 0.5j], IQ[:, :1])),
    "network": (lambda: tw.WienerHammerstein((3, 4), delay=2, starts=2), X, cascade(X - 4)),
    "feedback": (lambda: tw.StateSpace(2, 1, delay=1, starts=2), X, LAGGING),
    "linear": (lambda: tw.StateSpace(2, starts=2), X, LAGGING),
}


def reopened(model, folder):
    tw.export(model, folder / "frozen.json")
    return tw.load(folder / "frozen.json")


@pytest.mark.parametrize("name", CASES)
def test_it_is_small_and_responds_as_the_filter_does(name, tmp_path):
    make, x, d = CASES[name]
    f = make()
    f.adapt(x, d)
    f.labels, f.about = {"rate": 50}, {"note": "mine"}
    g = reopened(f, tmp_path)
    assert (tmp_path / "frozen.json").stat().st_size < 800 + 25 * f.parameter_count
    for member in ("about", "labels", "latency", "samples", "parameter_count", "layout", "input_range"):
        np.testing.assert_equal(getattr(g, member), getattr(f, member))
    np.testing.assert_equal(g.weights, f.weights)
    np.testing.assert_allclose(g.predict(x), f.predict(x), atol=1e-11, strict=True)

    f.restart()
    first = g.filter(x[:7])
    g.save(tmp_path / "again.json")
    truth = np.concatenate([f.filter(x[:50]), f.flush()])
    for each in (pickle.loads(pickle.dumps(g)), tw.load(tmp_path / "again.json"), g):
        y = np.concatenate([first, each.filter(x[7:8]), each.filter(x[8:50]), each.flush()])
        np.testing.assert_allclose(y, truth, atol=1e-11)
    for learn in (g.adapt, g.fit):
        with pytest.raises(ValueError, match="cannot learn"):
            learn(x, d)


def test_measured_targets_set_its_first_state(tmp_path):
    g = reopened(frozen(equations([[0, 0.1, 0.99], [0, 0, 1]], 1, first_lag=-1)), tmp_path)
    x = noise(300)
    d = lfilter([0.1], [1, -0.99], x) + 2 * 0.99 ** np.arange(300)
    assert nmse_db(g.predict(x, measured=d[:20]) - d, d) < -80


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda stage: stage["matrix"].pop(), "outputs"),
        (lambda stage: stage["curves"]["parameters"][0].pop(), "'parameters' should be"),
        (lambda stage: stage["resting_state"].append(0.0), "'matrix' should be"),
        (lambda stage: stage.update(steepness=[float("nan")]), "'steepness' should be finite"),
        (lambda stage: stage.update(first_lag=4), "delay"),
        (lambda stage: stage["curves"].update(activation="os.system"), "not an activation"),
        (lambda stage: stage.pop("span"), "lacks 'span'"),
    ],
)
def test_a_damaged_file_is_refused(damage, cause, tmp_path):
    tw.export(tw.StateSpace(2, 1), path := tmp_path / "frozen.json")
    contents = json.loads(path.read_text())
    damage(contents["model"]["stages"][0])
    path.write_text(json.dumps(contents))
    with pytest.raises(ValueError, match=cause):
        tw.load(path)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_report_gives_curves_exactly_and_beyond_their_knots(dtype):
    spline, parameters = tw.Spline(5, 2.0), noise((1, 8), 0, dtype)
    model = frozen(Taps(np.ones((1, 1, 1), dtype), np.zeros(1, dtype)), Curves(spline, parameters))
    curve, s = json.loads(json.dumps(View.of(model).as_json()))["stages"][1], 3 * noise(500, 1, dtype)
    if dtype is complex:
        polynomials = np.array(curve["polynomials"]["real"]) + 1j * np.array(curve["polynomials"]["imag"])
        y = s * PPoly(polynomials[0].T, curve["knots"])(abs(s))
    else:
        y = PPoly(np.transpose(curve["polynomials"][0]), curve["knots"])(s)
    np.testing.assert_allclose(y, spline(s, parameters[0]), atol=1e-12)
