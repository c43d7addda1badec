import copy
import tracemalloc

import joblib
import numpy as np
import pytest
from signals import noise

import tapwise as tw
from tapwise.experiments import CascadePlant, LinearPlant, windowed_nmse


def everything(trial):
    return np.array([trial.x, trial.d, trial.error])


def trained():
    f = tw.NLMS(3, step=0.1)
    f.adapt(noise(77), noise(77, 1))
    return f


FILTERS = {
    "log filters abreast": tw.LogFilter,
    "real log filters abreast": lambda: tw.LogFilter(3, 0.01, initial_log=0.0),
    "log filters whose moves are too long to run abreast": lambda: tw.LogFilter(step=0.002, initial_log=3 + 1j),
    "rewound": lambda: tw.RLS(3),
    "rewound to what it had learned": trained,
    "copied, and late": lambda: tw.NLMS(4, delay=-2),
    "copied, with a race": lambda: tw.WienerHammerstein((2, 2), starts=2),
}


@pytest.mark.filterwarnings("ignore::tapwise.UnreachableGainWarning")
@pytest.mark.parametrize("name", FILTERS)
def test_it_gives_the_statistics_of_separate_runs(name):
    f = FILTERS[name]()
    before = f.samples
    run = tw.ensemble(f, LinearPlant(2), trials=70, samples=200, every=1, weights=True, score=everything)
    errors, histories = [], []
    for x, d, _ in run.scores.real:
        twin = copy.deepcopy(f)
        _, error, history = twin.adapt(x, d, history=1)
        errors.append(np.r_[error, twin.flush().error][f.latency :])
        histories.append(history)
    errors, histories = np.array(errors), np.array(histories)
    assert (run.trials, run.diverged, f.samples) == (70, 0, before)
    assert len(np.unique(run.scores[:, 0, 0])) == 70
    np.testing.assert_allclose(run.scores[:, 2], errors, atol=1e-9)
    np.testing.assert_allclose(run.mean, np.mean(abs(errors) ** 2, 0), rtol=1e-9)
    misses = errors - (run.scores[:, 1] - 2 * run.scores[:, 0])
    np.testing.assert_allclose(run.excess_mse, np.mean(abs(misses) ** 2, 0), rtol=1e-8)
    np.testing.assert_allclose(run.mean_weights, histories.mean(0), atol=1e-9)
    np.testing.assert_allclose(run.weight_covariance[50], np.cov(histories[:, 50].view(float).T), atol=1e-9)


@pytest.mark.parametrize(("dtype", "tolerance"), [(float, 1e-11), (np.float32, 1e-3)])
def test_batch_after_batch_of_log_filters_is_equation_2(dtype, tolerance):
    def plant(generator, samples):
        x = generator.uniform(-2, 2, samples).astype(dtype)
        return x, -7 * x

    run = tw.ensemble(tw.LogFilter(step=0.005), plant, trials=2200, samples=30, score=everything)
    log = np.full(2200, 1j)
    for x, d, error in run.scores.T:
        np.testing.assert_allclose(error, d - x * np.exp(log), atol=tolerance)
        log += 0.005 * x * np.exp(log).conj() * (d - x * np.exp(log))


def test_quantiles_lie_within_a_bin_of_the_true_ones():
    def curve(trial):
        return windowed_nmse(trial.error, trial.d, 50)[9::10]

    plant = LinearPlant([1, -0.5], noise_power=1e-9)
    run = tw.ensemble(tw.NLMS(2, 0.1), plant, trials=301, samples=300, window=50, every=10, score=curve)
    shares = [0, 0.1, 0.5, 0.9, 1]
    true = np.quantile(run.scores, shares, axis=0, method="inverted_cdf")
    np.testing.assert_allclose(run.quantile_db(shares), true, atol=0.52)
    assert abs(np.mean(run.quantile_db(0.5) - true[2])) < 0.1
    np.testing.assert_allclose(run.mean, np.mean(10 ** (run.scores / 10), 0))
    assert run.samples.tolist() == list(range(10, 301, 10))


def test_a_users_plant_may_be_complex_with_channels_and_single_precision():
    def plant(generator, samples):
        x = generator.normal(size=(samples, 4)).astype(np.float32).view(np.complex64)
        return x, 1j * x[:, ::-1]

    run = tw.ensemble(tw.NLMS(2), plant, trials=5, samples=305, every=10, weights=True, score=everything)
    power = abs(run.scores[:, 2, :300]) ** 2
    np.testing.assert_allclose(run.mean, power.reshape(5, 30, 20).mean((0, 2)), rtol=1e-4)
    np.testing.assert_allclose(run.mean_weights[-1, :, :, 0], [[0, 1j], [1j, 0]], atol=1e-3)
    assert run.weight_covariance.shape == (30, 16, 16)
    assert run.excess_mse is None


@pytest.mark.filterwarnings("ignore::tapwise.UnreachableGainWarning")
@pytest.mark.parametrize("f", [tw.LMS(1, 0.05), tw.LMS(1, 0.05, delay=-1), tw.LogFilter(step=0.01)])
def test_diverged_trials_are_counted_and_spoil_no_other(f):
    loud = []

    def plant(generator, samples):
        loud.append(generator.random() < 0.3)
        x = generator.uniform(1, 2, samples) * (1000 if loud[-1] else 1)
        return x, 2 * x

    run = tw.ensemble(f, plant, trials=50, samples=400, weights=True, score=lambda trial: 1, jobs=1)
    assert 0 < run.diverged == sum(loud)
    np.testing.assert_array_equal(np.isinf(run.scores), loud)
    assert run.mean_weights[-10] == pytest.approx([2], abs=0.2)
    assert np.isfinite(run.quantile_db(0.2)).all()
    assert np.isinf(run.quantile_db(0.99)).all()


def test_every_trial_may_diverge():
    run = tw.ensemble(tw.LMS(4, step=5.0), LinearPlant(1), trials=3, weights=True)
    assert run.diverged == 3
    assert np.isinf([run.mean, run.quantile_db()]).all()


def test_a_grid_is_an_ensemble_for_each_combination_on_the_same_signals():
    grid, ticks = {"rule.step": [0.1, 0.5], "plant.noise_power": [0.0, 1.0]}, []
    options = {"trials": 40, "samples": 100}
    runs = tw.ensemble(tw.FIRFilter(2), LinearPlant(1), grid=grid, progress=lambda *n: ticks.append(n), **options)
    assert [tuple(run.settings.values()) for run in runs] == [(0.1, 0), (0.1, 1), (0.5, 0), (0.5, 1)]
    alone = tw.ensemble(tw.NLMS(2, 0.1), LinearPlant(1), **options)
    np.testing.assert_allclose(runs[1].mean, alone.mean)
    assert ticks == sorted(ticks)
    assert ticks[-1] == (160, 160)


def test_a_function_gives_each_trial_its_own_start_and_leaves_the_signals_alone():
    def make(generator):
        return tw.LMS(1, 1e-9, initial_weights=generator.normal(size=1))

    options = {"trials": 200, "samples": 10, "weights": True, "score": lambda trial: trial.x}
    random, fixed = (tw.ensemble(f, LinearPlant(1), **options) for f in (make, tw.LMS(1)))
    assert random.weight_covariance[0, 0, 0] == pytest.approx(1, abs=0.3)
    np.testing.assert_array_equal(random.scores, fixed.scores)


def outcome(jobs, seed=5):
    options = {"trials": 150, "samples": 150, "weights": True, "seed": seed, "jobs": jobs}
    runs = (tw.ensemble(tw.LogFilter(), LinearPlant(-7), **options), tw.ensemble(tw.NLMS(3), CascadePlant(), **options))
    parts = [(run.mean, run.quantile_db([0.1, 0.9]), run.mean_weights, run.weight_covariance) for run in runs]
    return np.concatenate([array.ravel() for part in parts for array in part])


def test_results_depend_on_the_seed_but_not_on_workers():
    np.testing.assert_array_equal(outcome(1), outcome(3))
    with joblib.parallel_config(backend="loky"):
        np.testing.assert_array_equal(outcome(1), outcome(2))
    assert not np.array_equal(outcome(1), outcome(1, seed=6))


def test_a_dask_cluster_gives_the_same_results():
    distributed = pytest.importorskip("distributed")
    expected = outcome(1)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 2, "threads_per_worker": 1}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            np.testing.assert_array_equal(outcome(-1), expected)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 10


def test_memory_does_not_grow_with_the_trials():
    peaks = []
    for trials in (100, 5000, 50_000):
        tracemalloc.start()
        tw.ensemble(tw.LogFilter(), LinearPlant(7), trials=trials, samples=100, weights=True, jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"filter": tw.NLMS}, "filter must be"),
        ({"filter": lambda generator: 3}, "must return one"),
        ({"plant": 7}, "plant must be"),
        ({"plant": lambda generator, samples: np.zeros(samples)}, "must return"),
        ({"plant": lambda generator, samples: (np.ones(samples), np.ones(3))}, "plant's d has shape"),
        ({"plant": lambda generator, samples: (np.full(samples, np.nan),) * 2}, r"plant's x\[0\]"),
        ({"trials": 0}, "trials"),
        ({"samples": 10**6, "every": 1}, "every"),
        ({"window": 10**6}, "window"),
        ({"jobs": 0}, "jobs"),
        ({"grid": {"stride": [1]}}, "stride"),
        ({"grid": {"step": 0.1}}, "grid must map"),
        ({"grid": {"step": []}}, "grid"),
        ({"grid": {"step": [0.1, 5]}}, "step"),
        ({"filter": trained(), "grid": {"step": [0.1]}}, "reset"),
        ({"filter": tw.NLMS(500), "weights": True}, "raise every"),
    ],
)
def test_bad_input_is_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        tw.ensemble(**{"filter": tw.NLMS(2), "plant": LinearPlant(1), "trials": 2, **options})
