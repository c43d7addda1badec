"""The filters against independent simulations of the two papers, and against theory."""

import numpy as np
import pytest

import tapwise as tw
from tapwise.experiments import CascadePlant, LinearPlant, first_crossing
from tapwise.experiments.fir_synapses import milestones, papers_method


def log_ensemble(gain, start, samples=1000, trials=1000, step=0.003):
    def arrival(trial):  # counted from 1 at the start
        return 1 + first_crossing(abs(trial.weights[:, 0] - gain), 0.7)

    f = tw.LogFilter(step=step, initial_log=start)
    return tw.ensemble(f, LinearPlant(gain), trials=trials, samples=samples, every=1, weights=True, score=arrival)


def test_the_log_filters_figure_3():
    run = log_ensemble(7, 0.1j)
    excess = abs(run.mean_weights[:, 0] - 7) ** 2 + np.einsum("nii->n", run.weight_covariance)  # E|h - a|^2
    assert excess[48] == pytest.approx(11.4, abs=1)  # after 49 updates
    assert excess[300:].mean() == pytest.approx(0.0944, abs=0.003)
    assert np.median(run.scores) == pytest.approx(69, abs=3)


@pytest.mark.parametrize(
    ("gain", "start", "samples", "times"),
    [
        (7, 0.1j, 500, (51, 69, 90)),
        (7, 1j, 500, (62, 82, 104)),
        (-7, 1j, 600, (136, 165, 195)),
        (-7, 0.1j, 2400, (1647, 1741, 1838)),
    ],
)
def test_every_trial_arrives_on_time_and_settles_where_theory_says(gain, start, samples, times):
    run = log_ensemble(gain, start, samples, trials=2000)
    assert np.isfinite(run.scores).all()
    assert np.quantile(run.scores, [0.05, 0.5, 0.95]) == pytest.approx(times, rel=0.05)
    steady = tw.theory.log_steady_state(gain, 0.003).excess_mse
    assert 10 * np.log10(run.excess_mse[-200:].mean() / steady) == pytest.approx(0, abs=0.1)


def test_the_log_weights_moments_follow_theory():
    f, theory = tw.LogFilter(initial_log=0.1j), tw.theory.log_filter(7, 0.003, 0.1j, 301)
    run = tw.ensemble(f, LinearPlant(7), trials=5000, samples=300, weights=np.log)
    np.testing.assert_allclose(run.mean_weights[:, 0], theory.mean_log[1:], atol=0.03)
    np.testing.assert_allclose(run.weight_covariance[19], theory.covariance[20], rtol=0.15)
    assert run.weight_covariance[:, 0, 0].max() == pytest.approx(0.099, rel=0.06)


@pytest.mark.parametrize(("layers", "steady", "time"), [(1, 0.0015, 19), (2, 0.011, 34), (8, 0.0524, 64)])
def test_depth_in_the_product_network(layers, steady, time):
    def excess(start, step, samples):
        f = tw.ProductFilter(layers, step, initial_factors=np.full(layers, start ** (1 / layers)))
        return tw.ensemble(f, LinearPlant(7), trials=2000, samples=samples).excess_mse

    assert excess(7, 0.003 / layers, 1000)[700:].mean() == pytest.approx(steady, rel=0.1)
    curve = excess(1, tw.theory.product_step_for(7, 0.094, layers=layers), 100)
    assert first_crossing(curve, 0.49) == pytest.approx(time, abs=3)


@pytest.mark.parametrize(("kind", "predict"), [(tw.LMS, tw.theory.lms), (tw.NLMS, tw.theory.nlms)])
def test_lms_and_nlms_follow_theory_at_small_steps(kind, predict):
    taps, step = [1, 0.5, -0.3, 0.2, 0, 0.1, 0, 0], 0.002 if kind is tw.LMS else 0.02
    plant = LinearPlant(taps, noise_power=0.01, correlation=0.5)
    run = tw.ensemble(kind(8, step, scale=None), plant, trials=200, samples=4000, every=200)
    theory = predict(taps, step=step, autocorrelation=0.5 ** np.arange(8), noise_power=0.01, samples=4000)
    np.testing.assert_allclose(run.mean_db, 10 * np.log10(theory.mse.reshape(20, 200).mean(1)), atol=0.5)


def outcomes(f, trials=100):
    """Over random plants of 5 + 10 taps: final NMSE, and the times to -20, -25 and -40 dB."""
    return tw.ensemble(f, CascadePlant(), trials=trials, samples=8000, score=milestones).scores.T


def test_a_linear_filter_stops_near_the_papers_level():
    assert -14 < np.median(outcomes(tw.NLMS(15, bias=True, scale=None))[0]) < -10.5


def test_the_update_as_printed_stalls_more_often_than_the_true_gradient():
    stalled = {}
    for reading in ("literal", "exact", "wan"):
        f = papers_method((5, 10), tw.LinearTanh(), tw.Gradient(window=3, reading=reading))
        stalled[reading] = np.mean(outcomes(f)[0] > -20)
    assert stalled["literal"] > max(stalled["exact"], stalled["wan"])


def test_a_race_rescues_the_gradient_rule():
    final, t20, _, _ = outcomes(tw.WienerHammerstein((5, 10), activation=tw.LinearTanh(), rule=tw.Gradient()))
    assert np.median(t20) <= 1000
    assert np.mean(final > -20) <= 0.15


def test_the_default_rule_and_race_reach_minus_40_db_in_1100_samples():
    final, _, _, t40 = outcomes(tw.WienerHammerstein((5, 10), activation=tw.LinearTanh()))
    assert np.median(t40) <= 1100
    assert np.mean(final > -20) <= 0.08
