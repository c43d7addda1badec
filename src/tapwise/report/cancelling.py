"""What a canceller did to a stream of any length, gathered in constant memory."""

from typing import Any

import numpy as np

from tapwise.report import style
from tapwise.report.learning import LearningCurve

LABELS = ("signal", "cleaned")
MOST_SAMPLES, MOST_DELAYS = 5000, 2000


class Cancelling:
    def __init__(self, opening: np.ndarray) -> None:
        """Powers are measured about the mean of the signal's opening, unless that is all there is of it."""
        self.offset = np.where(opening.std(0) > 0, opening.mean(0), 0)
        self.curve = LearningCurve()
        self.opening: np.ndarray = np.zeros((2, 0))  # of the first channel, before and after
        self.delays: list[tuple[int, np.ndarray]] = []
        self.spacing = 1

    def add(self, signal: np.ndarray, cleaned: np.ndarray, delays: np.ndarray) -> None:
        """The next block, and each reference's delay in samples at its end."""
        if not len(signal):
            return
        self.curve.add(signal - self.offset, cleaned - self.offset)
        room = MOST_SAMPLES - self.opening.shape[1]
        firsts = [each.reshape(len(each), -1)[:room, 0].real for each in (signal, cleaned)]
        self.opening = np.hstack([self.opening, firsts])
        if not self.delays or self.curve.samples >= self.delays[-1][0] + self.spacing:
            self.delays.append((self.curve.samples, delays))
        if len(self.delays) > MOST_DELAYS:
            self.delays, self.spacing = self.delays[::2], 2 * self.curve.samples // MOST_DELAYS

    def figure(self, title: str, subtitle: str, rate: float | None, following: bool) -> Any:
        """The power, and beneath it the delay if that was being followed, or else the waveform."""
        figure = style.canvas(title, subtitle, 5.6)
        power = self.curve.draw(figure, 211, rate, LABELS)
        time = power.get_xlabel()
        if following and rate:
            axes = style.panel(figure, 212, "Delay of the strongest echo", time, "ms", sharex=power)
            axes.set_prop_cycle(color=style.PALETTE)
            samples, delays = map(np.array, zip(*self.delays, strict=True))
            axes.plot(samples / rate, 1000 * delays / rate, linewidth=1.5)
            axes.ticklabel_format(useOffset=False)
        else:
            whole = self.opening.shape[1] == self.curve.samples
            axes = style.panel(figure, 212, "Waveform" if whole else "Waveform at the start", time)
            times = np.arange(self.opening.shape[1]) / (rate or 1)
            for values, colour in zip(self.opening, (style.TARGET, style.MODEL), strict=True):
                axes.plot(times, values, color=colour, linewidth=0.8)
        return figure
