"""A model, its frozen copy and its JSON export are one model. So are an average and the sum of its members."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from compiling import built, mismatch_db, needs_compiler, run
from scipy.io import loadmat
from scipy.signal import dlsim, lfilter
from signals import cascade, nmse_db, noise
from stages import equations, frozen, run_stages

import tapwise as tw
from tapwise.filters.frozen import FrozenFilter
from tapwise.model.first_state import state_covariance
from tapwise.model.stages import Chain, Curves, Sum, Taps
from tapwise.report.figure import model_figure
from tapwise.report.view import View

X = noise(900)
DRIFTING = 0.02 * np.cumsum(lfilter([0, 0.2], [1, -0.8], np.tanh(X))) + 0.002 * noise(900, 1)
TANH = tw.Spline(20).initial(False)


def adapted(f, x, d):
    f.adapt(x, d)
    return f


KINDS = {
    "linear": lambda: tw.NLMS(4, delay=2, bias=True).fit(X, DRIFTING),
    "one tap": lambda: adapted(tw.ProductFilter(2, 0.02), X, 0.5 * X),
    "network": lambda: adapted(tw.WienerHammerstein((3, 4), delay=-1, starts=2), X + 4, cascade(X)),
    "integrator": lambda: tw.StateSpace(2, 1, delay=1).fit(X[:600], DRIFTING[:600]),
    "looking ahead": lambda: adapted(tw.StateSpace(2, delay=-2, starts=2), X, DRIFTING),
    "average": lambda: FrozenFilter.of(average()),
}


def average():
    """Its members differ in kind, lag, rest and activation."""
    lagging = equations([[0, 0.1, 0.9], [0.5, 0, 1]], 1, first_lag=3)
    bending = equations([[0, 1, -0.5, 0], [0, 0, 0.95, 0.1], [0, 0.1, 1, 0]], 1, 1, [TANH], [2.0], first_lag=-1)
    before, after = Taps(noise((1, 1, 3), 2), np.ones(1), -2), Taps(noise((1, 1, 2), 3), np.ones(1))
    members = (
        Chain((replace(lagging, input_offset=np.array([0.3])),), np.array([0.3])),
        Chain((bending,), np.zeros(1)),
        Chain((before, Curves(tw.LinearTanh(), np.array([[0.5]])), after), np.zeros(1)),
        Chain((Taps(noise((1, 1, 4), 4), np.zeros(1), 1),), np.array([-0.2])),
    )
    return frozen(Sum(members, np.array([0.4, 0.3, 0.2, 0.1])), latency=2)


def alone(member):
    return frozen(*member.stages, rest=member.resting_input)


def by_members(model, respond):
    return sum(w * respond(alone(member)) for w, member in zip(model.stages[0].weights, model.members, strict=True))


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_its_frozen_copy_and_its_export_start_alike(kind, tmp_path):
    f = KINDS[kind]()
    tw.export(f, tmp_path / "model.json")
    x, d = X[600:] + f.freeze().resting_input, DRIFTING[600:]
    measured = np.where(np.arange(20) % 3, np.nan, d[:20])
    y = f.predict(x, measured=measured)
    for copy in (f.freeze(), tw.load(tmp_path / "model.json")):
        np.testing.assert_allclose(copy.predict(x, measured=measured), y, rtol=0, atol=1e-10, strict=True)
        assert tw.compare(copy, x, d).error_db == pytest.approx(tw.compare(f, x, d).error_db, abs=1e-6)
    if kind == "integrator":
        assert nmse_db(y - d, f.predict(x) - d) < -15


@pytest.mark.parametrize("measured", [None, [2, np.nan, 1.8, 1.7, np.nan, 1.5]])
def test_an_average_predicts_as_its_members_do(measured):
    truth = by_members(average(), lambda member: member.predict(X, measured=measured))
    np.testing.assert_allclose(average().predict(X, measured=measured), truth, atol=1e-12)


def test_an_average_is_its_equations_and_streams_and_is_saved():
    model, f = average(), FrozenFilter.of(average())
    truth = by_members(model, lambda member: run_stages(member.stages, X[:, None]))[:, 0]
    np.testing.assert_allclose(model.predict(X)[400:-2], truth[400:-2], atol=1e-9)
    first = f.filter(X[:2])
    f = pickle.loads(pickle.dumps(f))
    y = np.concatenate([first, f.filter(X[2:3]), f.filter(X[3:]), f.flush()])[f.latency :]
    np.testing.assert_allclose(y, model.predict(X), atol=1e-12)


def test_an_average_is_linearised_at_any_level(tmp_path):
    model, nudge = average(), 1e-6 * (np.arange(1040) == 1000)
    slopes = (model.predict(0.7 + nudge) - model.predict(0.7 - nudge))[998:-4] / 2e-6
    np.testing.assert_allclose(dlsim(model.linearise(0.7, latency=2), np.eye(38)[0])[1][:, 0], slopes, atol=1e-7)
    with pytest.warns(UserWarning, match="looks 2 samples ahead"):
        tw.export(model, tmp_path / "average.mat", at=0.7)
    np.testing.assert_array_equal(loadmat(tmp_path / "average.mat")["C"], model.linearise(0.7, latency=2).C)


def test_an_average_is_reported():
    view = View.of(replace(average(), fitted=True))
    assert view.name == "Average of 4 models"
    assert view.facts["settings"].startswith("0.4 (order=1 delay=3) + 0.3 (order=1 curves=1")
    assert len(json.loads(json.dumps(view.as_json()))["stages"][0]["members"]) == 4
    assert any(axes.get_title("left").startswith("Step response") for axes in model_figure(view).axes)


@needs_compiler
@pytest.mark.parametrize(("precision", "bound"), [(None, -100), ("double", -250)])
def test_an_average_runs_in_c(precision, bound, tmp_path):
    y = built(average(), tmp_path, precision, self_test=True)(X)
    assert mismatch_db(y[2:], average().predict(X)[:-2]) < bound
    run("cc", "-DAMP_TEST_MAIN", "amp.c", "-lm", "-o", "check", folder=tmp_path)
    assert b"passed" in run("./check", folder=tmp_path)


def test_a_filter_learns_through_an_average():
    first, second = average().members[:2]
    plant, x = frozen(Sum((first, second), np.array([0.5, 0.5]))), noise(6000)
    d = plant.predict(lfilter([0.5, -0.3], 1, x))
    f = tw.RLS(2, through=plant)
    f.adapt(x, d)
    np.testing.assert_allclose(f.weights, [0.5, -0.3], atol=1e-3)


def resonances(seed, order=30):
    """Slow modes that nearly cancel each other, so that few targets cannot tell them apart."""
    random, a = np.random.default_rng(seed), np.zeros((order, order))
    for k in range(0, order, 2):
        pole = random.uniform(0.95, 0.999) * np.exp(1j * random.uniform(0.01, 0.3))
        a[k : k + 2, k : k + 2] = [[pole.real, -pole.imag], [pole.imag, pole.real]]
    b, c = random.normal(size=(2, order))
    stage = equations(np.block([[0 * b[:, None], b[:, None], a], [0, 0, c]]), order)
    return replace(stage, state_covariance=state_covariance(stage, [noise((5000, 1), seed)]))


@pytest.mark.parametrize("targets", [5, 15, 50])
def test_a_short_opening_helps_even_if_it_is_far_noisier_than_the_model_expects(targets):
    gains = []
    for seed in range(10):
        model, x = frozen(replace(resonances(seed), noise=np.array([1e-6]))), noise(1200, seed + 10)
        d = model.predict(x)[1000:]
        measured = (d + 0.03 * d.std() * noise(200, seed + 20))[:targets]
        errors = (model.predict(x[1000:], measured=each) - d for each in (measured, None))
        gains.append(nmse_db(*errors))
    assert np.median(gains) < 0
    assert max(gains) < 6


def test_an_integrator_may_begin_far_from_where_it_was_learned():
    model = frozen(replace(equations([[0, 0.1, 1], [0, 0, 1]], 1), noise=np.array([0.01])))
    d = 300 + model.predict(X)
    for count in (1, 5):
        assert abs(model.predict(X, measured=d[:count] + 0.01 * noise(count)) - d).max() < 0.03


def test_findings_go_with_the_weights_and_about_is_the_user_s(tmp_path):
    f = tw.NLMS(2).fit(X, 2 * X)
    f.about = own = {"identification": "serial 12", "evidence": "photo.png", "rate": 3}
    plain = {"gain": {"real": [1.0], "imag": [0.0]}, "top": np.inf, "order": np.int64(2), "covariance": np.eye(2)}
    f.findings |= {"plain": plain, "members": [average().members[1]]}
    f.save(tmp_path / "saved.json")
    tw.export(f, tmp_path / "exported.json")
    for each in (f.freeze(), tw.load(tmp_path / "saved.json"), tw.load(tmp_path / "exported.json")):
        np.testing.assert_equal(each.findings["plain"], plain)
        assert type(each.findings["plain"]["covariance"]) is np.ndarray
        np.testing.assert_array_equal(
            alone(each.findings["members"][0]).predict(X), alone(average().members[1]).predict(X)
        )
        assert getattr(each, "about", own) == own
    assert f.freeze().rate is None
    f.adapt(X, 2 * X)
    assert (f.findings, f.about) == ({}, {"identification": "serial 12", "evidence": "photo.png", "rate": 3})
