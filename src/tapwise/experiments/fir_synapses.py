"""The experiments of Birkett and Goubran, over many random plants instead of their one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tapwise.activations import LinearTanh
from tapwise.engine.arrays import Array
from tapwise.experiments.accumulator import Ensemble
from tapwise.experiments.plants import CascadePlant
from tapwise.experiments.scores import first_crossing, windowed_nmse
from tapwise.experiments.studies import Reproduction, Study, Table, quartiles
from tapwise.experiments.trials import Subject, Trial
from tapwise.filters.linear import NLMS
from tapwise.filters.network import WienerHammerstein
from tapwise.rules import Gradient

WINDOW, STALLED = 500, -20.0
FIXED, ADAPTIVE = LinearTanh(adaptive=False), LinearTanh()
PAPERS_RULE = Gradient(0.5, window=1)
FIRST_TAPS = (5, 10, 20, 50)

LONG = CascadePlant((50, 10))
LEVELLED = replace(LONG, drive=0.75)
KIND = replace(LEVELLED, decay=0.6)
# The paper leaves the levels and the step's form open. Every reading that was tried is here.
READINGS = {
    "uniform taps": (LONG, PAPERS_RULE),
    "drive 0.75": (LEVELLED, PAPERS_RULE),
    "drive 0.75, no biases, Gaussian input": (replace(LEVELLED, biases=False, gaussian=True), PAPERS_RULE),
    "drive 0.75, tenfold step for a": (LEVELLED, replace(PAPERS_RULE, activation_step=5.0)),
    "drive 0.75, window 10": (LEVELLED, replace(PAPERS_RULE, window=10)),
    "drive 0.75, decaying": (KIND, PAPERS_RULE),
    "drive 0.4, decaying": (replace(KIND, drive=0.4), PAPERS_RULE),
    "drive 0.75, decaying, coloured input": (replace(KIND, correlation=0.9), PAPERS_RULE),
    "drive 0.75, decaying, fixed step 0.02": (KIND, Gradient(0.02, normalised=False, window=1)),
}
SHOWN = ("uniform taps", "drive 0.75, decaying")
LEGEND = "t20 is the number of samples to -20 dB. A plant stalls if it ends above that. Entries are median [quartiles]."


def papers_method(taps: Any, activation: LinearTanh, rule: Gradient) -> Subject:
    """Small random taps for each trial, one start, and no scaling."""

    def make(generator: np.random.Generator) -> WienerHammerstein:
        seed = int(generator.integers(1 << 62))
        return WienerHammerstein(taps, activation=activation, rule=rule, starts=1, scale=None, seed=seed)

    return make


def milestones(trial: Trial) -> tuple[float, ...]:
    """The last window's NMSE, then the samples taken to -20, -25 and -40 dB."""
    curve = windowed_nmse(trial.error, trial.d, WINDOW)
    return curve[-1], *(first_crossing(curve, level, WINDOW) for level in (-20, -25, -40))


def reproduce(reproduction: Reproduction) -> list[Table]:
    runs = reproduction.run(_studies())
    short, long, sweep = (
        {key[1:]: run for key, run in runs.items() if key[0] == part} for part in ("short", "long", "sweep")
    )
    sweep |= {(50, *key): run for key, run in long.items() if key[0] in SHOWN}
    _draw_activation(reproduction)
    _draw_short(reproduction, short)
    _draw_long(reproduction, long)
    _draw_sweep(reproduction, sweep)
    return [_short_table(short), _long_table(long), _readings_table(long), _sweep_table(sweep)]


def _studies() -> dict[tuple[Any, ...], Study]:
    options, taps = {"window": WINDOW, "every": 100, "score": milestones}, (5, 10)
    methods: dict[str, tuple[Subject, float]] = {
        "FIR": (NLMS(15, bias=True, scale=None), 0.5),
        "IC": (papers_method(taps, FIXED, PAPERS_RULE), 2),
        "VA 1": (papers_method(taps, ADAPTIVE, PAPERS_RULE), 2),
    }
    readings: dict[str, Any] = {"literal": "literal", "exact": "exact", "Wan": "wan"}
    for name, reading in readings.items():
        methods[f"VA 3 {name}"] = (papers_method(taps, ADAPTIVE, Gradient(0.5, window=3, reading=reading)), 2)
    methods["defaults, LinearTanh"] = WienerHammerstein(taps, activation=ADAPTIVE), 8
    methods["defaults"] = WienerHammerstein(taps), 12
    studies: dict[tuple[Any, ...], Study] = {
        ("short", name): Study(f, CascadePlant(), 200, 8000, options, cost) for name, (f, cost) in methods.items()
    }
    studies["long", SHOWN[0], "defaults"] = Study(WienerHammerstein(LONG.taps), LONG, 60, 48_000, options, 12)
    for name, activation in (("IC", FIXED), ("VA", ADAPTIVE)):
        for reading, (plant, rule) in READINGS.items():
            f = papers_method(plant.taps, activation, rule)
            studies["long", reading, name] = Study(f, plant, 60, 48_000, options)
        for first in FIRST_TAPS[:-1]:
            for reading in SHOWN:
                plant = replace(READINGS[reading][0], taps=(first, 10))
                f = papers_method(plant.taps, activation, PAPERS_RULE)
                studies["sweep", first, reading, name] = Study(f, plant, 60, 48_000, options)
    return studies


def _scores(run: Ensemble) -> Array:
    """(4, trials), as `milestones` lists them."""
    return np.broadcast_to(np.asarray(run.scores).T, (4, run.trials))


def _stalled(run: Ensemble) -> int:
    return round(100 * np.mean(_scores(run)[0] > STALLED))


def _outcome(run: Ensemble) -> tuple[Any, ...]:
    final, t20, _, t40 = _scores(run)
    arrivals = t20[final <= STALLED]
    return _stalled(run), quartiles(final), quartiles(arrivals) if len(arrivals) else None, quartiles(t40)


OUTCOME = ("Method", "Paper", "Stalled, %", "Final dB", "t20 unless stalled", "t40")


def _short_table(runs: Mapping[Any, Ensemble]) -> Table:
    claims = {"FIR": "-11 dB", "IC": "t20 1700", "VA 1": "a little faster", "VA 3": "t20 1000, -25 dB"}
    rows = [(name, claims.get(name[:4]), *_outcome(run)) for (name,), run in runs.items()]
    return Table(f"Figure 4: {runs['FIR',].trials} plants of 5 + 10 taps, 8,000 samples", OUTCOME, rows, LEGEND)


def _long_table(runs: Mapping[Any, Ensemble]) -> Table:
    claims = {"IC": "-12 dB until 35,000", "VA": "-25 dB far sooner", "defaults": None}
    rows = [(name, claim, *_outcome(runs[SHOWN[0], name])) for name, claim in claims.items()]
    return Table(f"Figure 5: {runs[SHOWN[0], 'IC'].trials} plants of 50 + 10 taps, 48,000 samples", OUTCOME, rows)


def _comparison(fixed: Ensemble, adaptive: Ensemble) -> tuple[Any, ...]:
    def medians(row: int) -> list[float]:
        return [quartiles(_scores(run)[row]).median for run in (fixed, adaptive)]

    return _stalled(fixed), _stalled(adaptive), *medians(0), *medians(1)


COMPARISON = ("IC stalled, %", "VA stalled, %", "IC final dB", "VA final dB", "IC t20", "VA t20")


def _readings_table(runs: Mapping[Any, Ensemble]) -> Table:
    rows = []
    for reading in READINGS:
        fixed, adaptive = runs[reading, "IC"], runs[reading, "VA"]
        late, early = _scores(fixed)[1], _scores(adaptive)[2]
        alike = int(np.sum((late >= 30_000) & (early <= 17_500)))
        rows.append((reading, *_comparison(fixed, adaptive), f"{alike} of {fixed.trials}"))
    note = (
        "Medians. Drive is the standard deviation at the curve. A decaying plant has its second filter's "
        "tap k times 0.6^k. A plant is like the paper's if IC needs 30,000 samples or more for -20 dB, "
        "and VA at most 17,500 for -25 dB."
    )
    return Table("Readings of Figure 5's protocol", ("Reading", *COMPARISON, "Like the paper"), rows, note)


def _sweep_table(runs: Mapping[Any, Ensemble]) -> Table:
    rows = [
        (reading, first, *_comparison(runs[first, reading, "IC"], runs[first, reading, "VA"]))
        for reading in SHOWN
        for first in FIRST_TAPS
    ]
    return Table("The first filter's length, 48,000 samples", ("Plants", "Taps", *COMPARISON), rows, "Medians.")


def _draw_activation(reproduction: Reproduction) -> None:
    s = np.linspace(-3, 3, 601)
    with reproduction.figure("fir-synapses-2", "Figure 2: the activation of equation (12)", 3) as axes:
        for a in (0, 0.5, 0.9):
            for panel, curve in zip(axes, (LinearTanh(a)(s), *LinearTanh(a).derivatives(s)), strict=True):
                panel.plot(s, curve, label=f"a = {a}")
        for panel, label in zip(axes, ("φ", "∂φ/∂s", "∂φ/∂a"), strict=True):
            panel.set(xlabel="s", ylabel=label)
        axes[0].legend()


def _draw_short(reproduction: Reproduction, runs: Mapping[Any, Ensemble]) -> None:
    with reproduction.figure("fir-synapses-4", "Figure 4: random plants of 5 + 10 taps", 2, sharey=True) as axes:
        for panel, share, title in zip(axes, (0.5, 0.25), ("Median", "Better quartile"), strict=True):
            for (name,), run in runs.items():
                panel.plot(run.samples, run.quantile_db(share), "--" if "defaults" in name else "-", label=name)
            panel.plot([1700, 1000, 8000], [-20, -20, -25], "kx", clip_on=False, label="the paper's IC and VA 3")
            panel.set(title=title, xlabel="samples", xlim=(0, 8000), ylim=(-80, 0))
        axes[0].set_ylabel("NMSE, dB")
        axes[1].figure.legend(*axes[1].get_legend_handles_labels(), loc="outside right center", fontsize=9)


def _draw_long(reproduction: Reproduction, runs: Mapping[Any, Ensemble]) -> None:
    title = "Figure 5: random plants of 50 + 10 taps, median and quartiles"
    with reproduction.figure("fir-synapses-5", title, 2, sharey=True) as axes:
        for panel, reading in zip(axes, SHOWN, strict=True):
            for name in ("IC", "VA", "defaults"):
                if run := runs.get((reading, name)):
                    median, lower, upper = run.quantile_db([0.5, 0.25, 0.75])
                    (line,) = panel.plot(run.samples, median, label=name, linewidth=3 if name == "IC" else 1.5)
                    panel.fill_between(run.samples, lower, upper, color=line.get_color(), alpha=0.15, linewidth=0)
            panel.plot([0, 35_000], [-12, -12], "k:", label="the paper's IC plateau")
            panel.set(title=reading.capitalize(), xlabel="samples", xlim=(0, 48_000), ylim=(-90, 0))
        axes[0].set_ylabel("NMSE, dB")
        axes[0].legend(loc="lower left")


def _draw_sweep(reproduction: Reproduction, runs: Mapping[Any, Ensemble]) -> None:
    title = "Fixed (IC) against adaptive (VA) activation after 48,000 samples, median and quartiles"
    with reproduction.figure("fir-synapses-sweep", title, 2, sharey=True) as axes:
        for panel, reading in zip(axes, SHOWN, strict=True):
            for name, nudge in (("IC", -0.05), ("VA", 0.05)):
                ends = [quartiles(_scores(runs[first, reading, name])[0]) for first in FIRST_TAPS]
                median, lower, upper = np.transpose(np.array(ends))
                places = np.arange(len(FIRST_TAPS))
                panel.errorbar(places + nudge, median, (median - lower, upper - median), fmt="o-", label=name)
            panel.set_xticks(places, map(str, FIRST_TAPS))
            panel.set(title=reading.capitalize(), xlabel="taps of the first filter")
        axes[0].set_ylabel("final NMSE, dB")
        axes[0].legend(loc="lower right")
