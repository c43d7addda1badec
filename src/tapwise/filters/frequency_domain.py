"""The linear filter for thousands of taps."""

from dataclasses import KW_ONLY, dataclass

from tapwise.engine.checks import check_count, check_number
from tapwise.engine.meter import Meter
from tapwise.filters.linear_base import LinearFilter
from tapwise.rules import Gradient, Rule
from tapwise.runtime.blocks import BlockLearner
from tapwise.runtime.runner import Learner
from tapwise.signals.checks import Layout
from tapwise.structures.fir import FIR

SHORTEST_BLOCK, LONGEST_BLOCK = 16, 1 << 14
LARGEST_SPECTRA = 1 << 26  # numbers, roughly


@dataclass(eq=False)
class FrequencyDomainFilter(LinearFilter):
    """A partitioned frequency-domain filter, for hundreds of taps to millions.

    The step is normalised in each frequency bin, so coloured input such as speech is learned faster than
    by `NLMS`. There is no latency, and calls may have any size: only the learning waits for a full block.

    Args:
        taps: The length of each FIR filter.
        block: Samples between updates, from 16 to 16,384, whatever `taps` is. Shorter blocks follow changes
            sooner, and powers of two waste least. None chooses the power of two near 8 sqrt(taps), which
            is about the cheapest, but no longer than the filter.
        step: In (0, 1]: 1 is fastest, and smaller steps settle lower.
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        initial_weights: In the shape of `weights`. They are zero by default.
        scale: "auto" works in any units. None gives the textbook equations, with a fixed regulariser.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=8000)
    >>> f = tw.FrequencyDomainFilter(2)
    >>> output, error = f.adapt(x, np.convolve(x, [1, 0.5])[:-1])
    >>> f.weights.round(2)
    array([1. , 0.5])

    Soo and Pang, "Multidelay block frequency domain adaptive filter", IEEE Trans. ASSP 38(2), 1990.
    """

    _: KW_ONLY
    block: int | None = None
    step: float = 0.5
    tunable = ("step",)
    _largest_step = (1, "(]")

    def _rule(self) -> Rule:
        check_number("step", self.step, 0, *self._largest_step)
        return Gradient(self.step)

    def _check(self) -> None:
        super()._check()
        if self.block is not None:
            check_count("block", self.block, SHORTEST_BLOCK, LONGEST_BLOCK)

    def _learner(self, structure: FIR, levels: Meter, layout: Layout) -> Learner:
        taps, paths = int(self.taps), layout.inputs * layout.outputs
        bits = (taps - 1).bit_length()
        block = int(self.block or max(1 << min(bits // 2 + 3, bits), SHORTEST_BLOCK))
        if paths * -(-taps // block) * max(block, 64) > LARGEST_SPECTRA:
            raise ValueError(f"block={block} cuts {paths} x {taps:,} taps into too many partitions: raise it")
        return BlockLearner(structure, block, float(self.step), levels)
