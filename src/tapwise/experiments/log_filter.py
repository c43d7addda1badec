"""The experiments of Rakijas and Bershad, with theory drawn over simulation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tapwise import theory
from tapwise.engine.arrays import Array
from tapwise.experiments.accumulator import Ensemble
from tapwise.experiments.plants import LinearPlant
from tapwise.experiments.scores import decibels, first_crossing
from tapwise.experiments.studies import Reproduction, Study, Table, quartiles
from tapwise.experiments.trials import Trial
from tapwise.filters.scalar import LogFilter, ProductFilter, ScalarFilter

GAIN, STEP = 7.0, 0.003
STEADY = 200  # the last samples of a run, over which its steady state is averaged


class Case(NamedTuple):
    gain: float
    start: complex
    samples: int = 1000

    def __str__(self) -> str:
        return f"a = {self.gain:g} from w = {self.start.imag:g}j"

    def logs(self, gains: Array) -> Array:
        """With the branch cut on the far side of the plant's gain."""
        return np.log(gains * np.sign(self.gain)) + 1j * np.angle(self.gain)

    def arrival(self, trial: Trial) -> float:
        """The number of updates that bring the gain within 10% of the plant's."""
        return first_crossing(abs(trial.weights[:, 0] - self.gain), 0.1 * abs(self.gain))

    def study(self, trials: int, step: float = STEP) -> Study:
        options = {"every": 1, "weights": self.logs, "score": self.arrival}
        return Study(
            LogFilter(step=step, initial_log=self.start), LinearPlant(self.gain), trials, self.samples, options
        )

    def predict(self) -> theory.LogPrediction:
        try:
            return theory.log_filter(self.gain, STEP, self.start, self.samples)
        except theory.BreakdownError as error:
            return error.valid


NEAR, SIDEWAYS = Case(GAIN, 0.1j), Case(GAIN, 1j)
PLATEAU, NEGATIVE = Case(-GAIN, 0.1j, 2500), Case(-GAIN, 1j)
CASES = {NEAR: "3, 4", SIDEWAYS: "not shown", NEGATIVE: "6", PLATEAU: "5"}  # and the paper's figures

TOTAL_STEPS = (0.001, 0.002, 0.003, 0.005, 0.007)  # step x layers, for Figure 2
DEPTHS = (1, 2, 4, 8, 32, None)  # None is the log filter
RACES = ((1.0, 0.094), (10.0, 0.015))  # a starting gain, and the steady excess MSE that fixes each step
BASIN_STARTS = [complex(np.log(size), phase) for size in (0.1, 0.3, 1, 3, 8) for phase in np.pi * np.linspace(0, 1, 9)]
PATIENCE = 1000  # samples, for the map of basins


def reproduce(reproduction: Reproduction) -> list[Table]:
    runs = reproduction.run(_studies())
    _draw_variance(reproduction, runs)
    for name, title, case in (
        ("3", "Figure 3", NEAR),
        ("6", "Figure 6", NEGATIVE),
        ("from-j", "Not shown in the paper", SIDEWAYS),
    ):
        with reproduction.figure(f"log-filter-{name}", f"{title}: {case}") as (panel,):
            _draw_excess(panel, case, runs[case], 400)
    with reproduction.figure("log-filter-5", f"Figure 5: {PLATEAU}", 2, sharey=True) as axes:
        for panel, samples, title in zip(
            axes,
            (1000, 2500),
            ("It seems not to converge", "The plateau ends, just after the theory does"),
            strict=True,
        ):
            _draw_excess(panel, PLATEAU, runs[PLATEAU], samples)
            panel.set_title(title)
    _draw_covariance(reproduction, runs[NEAR])
    _draw_mean(reproduction, runs)
    _draw_basins(reproduction, runs)
    return [_learning_table(runs), _depth_table(runs)]


def _deep(layers: int | None, start: float, excess_mse: float | None) -> ScalarFilter:
    """Equal layers, at the step that gives this steady excess MSE, or else at the paper's step x layers."""
    if layers is None:
        return LogFilter(step=theory.log_step_for(GAIN, excess_mse) if excess_mse else STEP, initial_log=np.log(start))
    step = theory.product_step_for(GAIN, excess_mse, layers=layers) if excess_mse else STEP / layers
    return ProductFilter(layers, step, initial_factors=np.full(layers, start ** (1 / layers)))


def _studies() -> dict[Any, Study]:
    studies: dict[Any, Study] = {case: case.study(20_000) for case in CASES}
    for step in TOTAL_STEPS:
        studies["variance", step] = Case(GAIN, np.log(GAIN), 400).study(2000, step)
    for layers in DEPTHS:
        studies["steady", layers] = Study(_deep(layers, GAIN, None), LinearPlant(GAIN), 2000, 1500, {})
        for race in RACES:
            studies[race, layers] = Study(_deep(layers, *race), LinearPlant(GAIN), 10_000, 150, {"weights": True})
    for start in BASIN_STARTS:
        for gain in (GAIN, -GAIN):
            studies["basin", start, gain] = Case(gain, start, PATIENCE).study(32)
    return studies


def _learning_table(runs: Mapping[Any, Ensemble]) -> Table:
    rows, steady = [], theory.log_steady_state(GAIN, STEP).excess_mse
    for case, figure in CASES.items():
        run: Any = runs[case]
        predicted, simulated = case.predict().excess_mse, float(run.excess_mse[-STEADY:].mean())
        gaps = decibels(predicted / run.excess_mse[: len(predicted)])
        flow, worst = float(theory.log_transit_time(case.gain, STEP, case.start)), int(abs(gaps).argmax())
        gap = f"{gaps[worst]:+.1f} dB at {worst}"
        rows.append((str(case), figure, steady, simulated, flow, quartiles(run.scores), gap, len(predicted)))
    columns = (
        "Case",
        "Figure",
        "Steady excess MSE, theory",
        "trials",
        "Arrival, theory",
        "trials",
        "Worst gap",
        "Theory holds for",
    )
    note = "Arrival: updates to within 10% of a, as median [quartiles]. Gap: theory less simulation."
    return Table(f"The log filter at step {STEP}: {runs[NEAR].trials:,} trials", columns, rows, note)


def _depth_table(runs: Mapping[Any, Any]) -> Table:
    rows = []
    for layers in DEPTHS:
        if layers is None:
            predicted = theory.log_steady_state(GAIN, STEP).excess_mse
        else:
            predicted = theory.product_excess_mse(GAIN, STEP / layers, layers=layers)
        steady = runs["steady", layers].excess_mse
        curves = [
            (run.mean_weights[:, 0] - GAIN) ** 2 + run.weight_covariance[:, 0, 0]
            for run in (runs[race, layers] for race in RACES)
        ]
        times = [first_crossing(curve, 0.01 * GAIN**2) for curve in curves]
        rows.append((layers or "log", predicted, float(steady[len(steady) * 2 // 3 :].mean()), *times))
    columns = ("Layers", "Steady excess MSE, theory", "trials", *(f"Time from h = {h:g} at {mse}" for h, mse in RACES))
    note = (
        f"Steady states are at step x layers = {STEP}. A time counts the updates until the excess MSE is "
        "under 0.49, with each step set for the steady excess MSE named. One layer is LMS."
    )
    return Table("Depth of the linear multi-layer network, a = 7", columns, rows, note)


def _draw_variance(reproduction: Reproduction, runs: Mapping[Any, Any]) -> None:
    steps = np.geomspace(2e-4, theory.log_largest_step(GAIN) * (1 - 1e-9), 200)
    variances = np.array([theory.log_steady_state(GAIN, step).variance for step in steps])
    simulated = np.array([runs["variance", step].weight_covariance[-STEADY:, 0, 0].mean() for step in TOTAL_STEPS])
    with reproduction.figure("log-filter-2", "Figure 2: a layer's steady variance, a = 7 (dots: simulation)") as (
        panel,
    ):
        for layers in (1, 2, 4, 8):
            (line,) = panel.loglog(steps / layers, variances / layers**2, label=f"L = {layers}")
            panel.loglog(np.divide(TOTAL_STEPS, layers), simulated / layers**2, "o", color=line.get_color(), ms=4)
        panel.set(xlabel="step", ylabel="variance c")
        panel.legend()


def _overlay(panel: Any, simulated: Array, predicted: Array, first: int = 0, name: str = "") -> None:
    """`first` is the number of updates before the simulated curve begins."""
    panel.plot(first + np.arange(len(simulated)), simulated, linewidth=3, alpha=0.6, label=name or "simulation")
    panel.plot(predicted, "k--", linewidth=1, label="theory")
    panel.set_xlabel("samples")


def _legend(panel: Any) -> None:
    """With theory listed once, and last."""
    named = dict(
        sorted(zip(*panel.get_legend_handles_labels()[::-1], strict=True), key=lambda pair: pair[0] == "theory")
    )
    panel.legend(named.values(), named.keys())


def _draw_excess(panel: Any, case: Case, run: Any, samples: int) -> None:
    _overlay(panel, decibels(run.excess_mse), decibels(case.predict().excess_mse))
    panel.set(ylabel="excess MSE, dB", xlim=(0, samples))
    _legend(panel)


def _draw_covariance(reproduction: Reproduction, run: Any) -> None:
    predicted, entries = NEAR.predict().covariance, {"$C_R$": (0, 0), "$C_I$": (1, 1), "$C_{RI}$": (0, 1)}
    with reproduction.figure("log-filter-4", f"Figure 4: the weight's covariance, {NEAR}", 3) as axes:
        for panel, (name, (i, j)) in zip(axes, entries.items(), strict=True):
            _overlay(panel, run.weight_covariance[:, i, j], predicted[:, i, j], 1)
            panel.set(title=name, xlim=(0, 200))
        _legend(axes[0])


def _draw_mean(reproduction: Reproduction, runs: Mapping[Any, Any]) -> None:
    with reproduction.figure("log-filter-mean", "Not shown in the paper: the mean weight", 2) as axes:
        for panel, part, title in zip(axes, (np.real, np.imag), ("Real part", "Imaginary part"), strict=True):
            for case in (NEAR, SIDEWAYS, NEGATIVE):
                _overlay(panel, part(runs[case].mean_weights[:, 0]), part(case.predict().mean_log), 1, str(case))
            panel.set(title=title, xlim=(0, 300))
        _legend(axes[1])


def _draw_basins(reproduction: Reproduction, runs: Mapping[Any, Any]) -> None:
    from matplotlib.colors import LogNorm

    basins, starts = theory.log_basins(GAIN, STEP), np.array(BASIN_STARTS)
    phases, sizes = basins.initial_log.imag, np.exp(basins.initial_log.real)
    title = (
        f"Samples to reach each sign, by theory. White line: {PATIENCE:,}. Hatched: may overshoot.\n"
        f"Simulation: dots arrive within {PATIENCE:,} samples in most trials, and crosses do not."
    )
    with reproduction.figure("log-filter-basins", title, 2, sharey=True) as axes:
        for panel, gain, times in zip(axes, (GAIN, -GAIN), (basins.positive_time, basins.negative_time), strict=True):
            shown = times.clip(10, 1e5)
            image = panel.pcolormesh(phases, sizes, shown, norm=LogNorm(10, 1e5), cmap="viridis_r")
            panel.contour(phases, sizes, shown, [PATIENCE], colors="white", linewidths=1)
            panel.contourf(phases, sizes, basins.may_overshoot, [0.5, 1.5], colors="none", hatches=["//"])
            arrives = np.array([np.median(runs["basin", start, gain].scores) < np.inf for start in BASIN_STARTS])
            for chosen, style in ((arrives, "k."), (~arrives, "rx")):
                panel.plot(starts[chosen].imag, np.exp(starts[chosen].real), style, clip_on=False)
            panel.set(title=f"a = {gain:g}", xlabel="phase of the starting gain", yscale="log")
            panel.set_xticks(np.pi * np.linspace(-1, 1, 5), ["-π", "-π/2", "0", "π/2", "π"])
        axes[0].set_ylabel("size of the starting gain")
        axes[0].figure.colorbar(image, ax=axes, label="samples", extend="both")
