"""The learning curve of a stream of any length, in constant memory."""

from typing import Any

import numpy as np

from tapwise.report import style
from tapwise.report.style import decibels

BINS, NARROWEST = 1024, 16
FINAL_SHARE = 0.1


def scores_text(whole: float | None, final: float | None, decimals: int) -> str:
    stretches = ((whole, "overall"), (final, "over the last tenth"))
    return ", ".join(f"{score:z.{decimals}f} dB {where}" for score, where in stretches if score is not None)


class LearningCurve:
    """The energy of target and error in bins, which merge in pairs whenever the stream outgrows them."""

    def __init__(self) -> None:
        self.energies = np.zeros((2, BINS))
        self.width, self.samples = NARROWEST, 0

    def add(self, target: np.ndarray, error: np.ndarray) -> None:
        """The next block: (samples,) or (samples, channels), real or complex."""
        start, self.samples = self.samples, self.samples + len(target)
        while self.samples > self.width * BINS:
            merged = self.energies.reshape(2, -1, 2).sum(2)
            self.energies, self.width = np.hstack([merged, 0 * merged]), 2 * self.width
        if not len(target):
            return
        bins = np.arange(start // self.width, (self.samples - 1) // self.width + 1)
        edges = np.maximum(bins * self.width - start, 0) * target[0].size
        for energy, signal in zip(self.energies, (target, error), strict=True):
            energy[bins] += np.add.reduceat((signal * signal.conj()).real.ravel(), edges)

    def scores(self) -> tuple[float | None, float | None]:
        """The NMSE in dB overall, and over about the last tenth. None where the target is silent."""
        return self._nmse_db(1.0), self._nmse_db(FINAL_SHARE)

    def _nmse_db(self, share: float) -> float | None:
        target, error = self.energies[:, int(self.samples * (1 - share)) // self.width :].sum(1)
        return float(decibels(error / target)) if target else None

    def figure(self, title: str, subtitle: str, rate: float | None) -> Any:
        figure = style.canvas(title, subtitle, 4.0)
        self.draw(figure, 111, rate)
        return figure

    def draw(self, figure: Any, place: Any, rate: float | None, labels: tuple[str, str] = ("target", "error")) -> Any:
        edges = np.r_[0 : self.samples : self.width, self.samples]
        levels = decibels(self.energies[:, : len(edges) - 1] / np.diff(edges))
        times = (edges[:-1] + edges[1:]) / 2 / (rate or 1)
        heading = f"Power, averaged over {self.width:,} samples"
        axes = style.panel(figure, place, heading, "time (s)" if rate else "sample", "dB")
        axes.plot(times, levels[0], color=style.TARGET, linewidth=1.5, label=labels[0])
        axes.plot(times, levels[1], color=style.MODEL, linewidth=1.2, label=labels[1])
        if self.energies.any():
            style.limit_decibels(axes, levels[self.energies[:, : len(times)] > 0], depth=340)
        style.legend(axes, above=True)
        return axes
