"""Any filter against any plant, over many seeded trials or a grid of settings.

Trials come in batches, each with a seed of its own, and batches in tasks. Both are cut by the numbers of
trials and samples alone, and tasks are summed in order. So results do not depend on who ran what.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, overload

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count
from tapwise.experiments.accumulator import Accumulator, Ensemble
from tapwise.experiments.plants import Plant
from tapwise.experiments.trials import Batches, Subject, Trial, draw, each
from tapwise.filters.base import Filter

# A batch is large enough to keep threads out of Python, and small enough for the processor's cache.
BATCH_SAMPLES, SMALL_BATCH, LARGEST_BATCH = 1 << 17, 8, 128
FEWEST_TASKS, LONGEST_TASK = 16, 64  # the length is in batches
USUAL_POINTS, MOST_POINTS = 1000, 10_000
MOST_TRIALS, MOST_SAMPLES, LARGEST_GRID = 10**9, 10**8, 10_000


@dataclasses.dataclass(frozen=True)
class _Plan:
    trials: int
    samples: int
    seed: int
    every: int
    window: int | None
    weights: bool | Callable[[Array], Array]
    score: Callable[[Trial], ArrayLike] | None

    def __post_init__(self) -> None:
        check_count("trials", self.trials, 1, MOST_TRIALS)
        check_count("seed", self.seed, 0, 1 << 63)
        check_count("every", self.every, -(-self.samples // MOST_POINTS), self.samples)
        if self.window is not None:
            check_count("window", self.window, 1, self.samples)
        if not (isinstance(self.weights, bool) or callable(self.weights)):
            raise ValueError(f"weights must be True, False or a function, not {self.weights!r}")
        if not (self.score is None or callable(self.score)):
            raise ValueError(f"score must be a function of a trial, not {self.score!r}")

    @property
    def batch(self) -> int:
        share = max(-(-self.trials // FEWEST_TASKS), SMALL_BATCH)
        return min(share, max(BATCH_SAMPLES // self.samples, 1), LARGEST_BATCH)

    def tasks(self) -> list[range]:
        batches = range(-(-self.trials // self.batch))
        length = min(-(-len(batches) // FEWEST_TASKS), LONGEST_TASK)
        return [batches[start : start + length] for start in batches[::length]]

    def accumulator(self) -> Accumulator:
        return Accumulator(self.samples, self.every, self.window)


def _run_task(plan: _Plan, subject: Subject, plant: Plant, batches: range) -> Accumulator:
    accumulator, trials = plan.accumulator(), Batches(subject, plan.every if plan.weights else 0)
    for batch in batches:
        count = min(plan.batch, plan.trials - batch * plan.batch)
        generator = np.random.Generator(np.random.SFC64([plan.seed, batch]))  # NumPy's fastest
        x, d, *clean = draw(plant, generator, count, plan.samples)
        runs, finished = trials.run(x, d, generator)
        accumulator.trials += count
        if plan.score:
            scores = (np.array(plan.score(trial)) for trial in each(runs))
            accumulator.scores += [next(scores) if ended else None for ended in finished]
        if finished.any():
            if callable(plan.weights):
                runs = runs._replace(weights=np.array([plan.weights(history) for history in runs.weights]))
            accumulator.add(runs, (clean[0] if finished.all() else clean[0][finished]) if clean else None)
    return accumulator


def _changed(thing: Any, path: str, value: Any) -> Any:
    """A copy with one setting replaced, which may lie inside another, as in "rule.step"."""
    name, _, inner = path.partition(".")
    known = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
    if name not in known:
        raise ValueError(f"grid names {name!r}, which is not a setting of {type(thing).__name__}")
    return dataclasses.replace(thing, **{name: _changed(getattr(thing, name), inner, value) if inner else value})


def _cases(subject: Subject, plant: Plant, grid: Any) -> list[tuple[dict[str, Any], Subject, Plant]]:
    if not isinstance(grid, Mapping) or not all(
        isinstance(name, str) and np.iterable(values) and not isinstance(values, str) for name, values in grid.items()
    ):
        raise ValueError(f'grid must map settings to lists of values, as in {{"step": [0.1, 0.5]}}, not {grid!r}')
    points = list(itertools.islice(itertools.product(*grid.values()), LARGEST_GRID + 1))
    check_count("the number of points in grid", len(points), 1, LARGEST_GRID)
    cases = []
    for point in points:
        settings, f, system = dict(zip(grid, point, strict=True)), subject, plant
        for path, value in settings.items():
            if path.startswith("plant."):
                system = _changed(system, path.removeprefix("plant."), value)
            elif isinstance(f, Filter) and f.samples:
                raise ValueError("a grid makes new filters, which would lose what this one has learned: reset() it")
            else:
                f = _changed(f, path, value)
        cases.append((settings, f, system))
    return cases


@overload
def ensemble(filter: Subject, plant: Plant, *, grid: None = None, **options: Any) -> Ensemble: ...
@overload
def ensemble(filter: Subject, plant: Plant, *, grid: Mapping[str, Iterable[Any]], **options: Any) -> list[Ensemble]: ...


def ensemble(  # type: ignore[misc]
    filter: Subject,
    plant: Plant,
    *,
    trials: int = 100,
    samples: int = 1000,
    seed: int = 0,
    grid: Mapping[str, Iterable[Any]] | None = None,
    every: int | None = None,
    window: int | None = None,
    weights: bool | Callable[[Array], Array] = False,
    score: Callable[[Trial], ArrayLike] | None = None,
    jobs: int = -1,
    progress: Callable[[int, int], None] | None = None,
) -> Ensemble | list[Ensemble]:
    """Let a filter adapt to a plant many times, and return curves across the trials.

    Args:
        filter: Every trial starts from a copy of it. Or a function that makes a filter from a NumPy
            generator, for random starts.
        plant: `plant(generator, samples)` returns `(x, d)` or `(x, d, clean)`.
        seed: The same seed, `trials` and `samples` give the same signals, whatever the filter.
        grid: Values for settings of the filter ("step", "rule.window") or plant ("plant.taps").
            The result is then a list, with an `Ensemble` for each combination.
        every: Samples between the points of the curves: at most 10,000 points, and by default 1,000.
        window: Follow the NMSE over this many trailing samples, instead of the squared error.
        weights: Also return the weights' mean and covariance. A function such as `np.log` is applied to
            each trial's history before they are taken.
        score: A function from a `Trial` to a few numbers, which are kept for every trial.
        jobs: joblib's `n_jobs`. It uses threads, unless `joblib.parallel_config` names a backend.
        progress: Called with the number of trials done, and the number in all.

    >>> import tapwise as tw
    >>> run = tw.ensemble(tw.LogFilter(), tw.experiments.LinearPlant(7), trials=1000)
    >>> print(f"{run.excess_mse[300:].mean():.2f}")
    0.09
    """
    if isinstance(filter, type) or not (isinstance(filter, Filter) or callable(filter)):
        raise ValueError(f"filter must be one such as NLMS(8), or a function that makes one, not {filter!r}")
    if isinstance(plant, type) or not callable(plant):
        raise ValueError(f"plant must be one such as LinearPlant(7), or a function like it, not {plant!r}")
    check_count("samples", samples, 1, MOST_SAMPLES)
    check_count("jobs", jobs, -4096, 1 << 20)
    spacing = -(-samples // USUAL_POINTS) if every is None else every
    plan = _Plan(trials, samples, seed, spacing, window, weights, score)
    cases, tasks = _cases(filter, plant, {} if grid is None else grid), plan.tasks()

    work = (delayed(_run_task)(plan, f, system, task) for _, f, system in cases for task in tasks)
    accumulators = Parallel(n_jobs=jobs, prefer="threads", batch_size=1, return_as="generator")(work)
    results: list[Ensemble] = []
    total = plan.accumulator()
    for accumulator in accumulators:
        total.merge(accumulator)
        if progress:
            progress(len(results) * trials + total.trials, len(cases) * trials)
        if total.trials == trials:
            results.append(total.close(cases[len(results)][0]))
            total = plan.accumulator()
    return results[0] if grid is None else results
