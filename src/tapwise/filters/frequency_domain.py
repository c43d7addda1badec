"""The linear filter for thousands of taps."""

from dataclasses import KW_ONLY, dataclass

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count, check_number
from tapwise.engine.meter import DIVERGED, RUNNING, Meter
from tapwise.filters.blocks import BlockRunner
from tapwise.filters.linear import LinearFilter
from tapwise.filters.runner import Diverged, Learner
from tapwise.filters.signals import Layout
from tapwise.rules import Gradient, Rule
from tapwise.structures.fir import FIR
from tapwise.structures.long_fir import long_fir

SHORTEST_BLOCK, LONGEST_BLOCK = 16, 1 << 14
LARGEST_SPECTRA = 1 << 26  # numbers, roughly


class BlockLearner(BlockRunner, Learner):
    """An FIR structure whose rule is the frequency-domain process."""

    def __init__(self, structure: FIR, block: int, step: float, levels: Meter) -> None:
        process = long_fir(structure, block, step, levels, 0.0 if levels.guarding else 1e-3)
        cost = block * structure.line.channels + 64 * process.spectra.ring.size // block
        super().__init__(process, structure.weights.size, cost)
        self.structure, self.rule, self.meter = structure, process, levels

    def attend(self, halt: int, x: Array, d: Array) -> None:
        if halt == DIVERGED:
            raise Diverged
        self.meter.levels["halt"] = RUNNING
        self.surge(x[0], d[0])

    def snapshot(self) -> Array:
        return self.structure.weights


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

    See `LinearFilter` for the other arguments. There is no bias.

    Soo and Pang, "Multidelay block frequency domain adaptive filter", IEEE Trans. ASSP 38(2), 1990.
    """

    _: KW_ONLY
    block: int | None = None
    step: float = 0.5
    tunable = ("step",)

    def _rule(self) -> Rule:
        check_number("step", self.step, 0, 1, "(]")
        return Gradient(self.step)

    def _check(self) -> None:
        super()._check()
        if self.bias:
            raise ValueError("bias must be False: a FrequencyDomainFilter has none")
        if self.block is not None:
            check_count("block", self.block, SHORTEST_BLOCK, LONGEST_BLOCK)

    def _learner(self, structure: FIR, levels: Meter, layout: Layout) -> Learner:
        taps, paths = int(self.taps), layout.inputs * layout.outputs
        bits = (taps - 1).bit_length()
        block = int(self.block or max(1 << min(bits // 2 + 3, bits), SHORTEST_BLOCK))
        if paths * -(-taps // block) * max(block, 64) > LARGEST_SPECTRA:
            raise ValueError(f"block={block} cuts {paths} x {taps:,} taps into too many partitions: raise it")
        return BlockLearner(structure, block, float(self.step), levels)
