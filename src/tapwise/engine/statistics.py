"""Kernels for statistics across trials. The trials lie along the last axis, so that the loops vectorise."""

from tapwise.engine.arrays import Array
from tapwise.engine.kernel import Kernel
from tapwise.engine.scalars import square, widened
from tapwise.engine.vectors import add, dot, row, span, total

# A double's exponent and first three mantissa bits name its bin: eight to an octave, with no logarithm.
BIN_SHIFT = 49
LOWEST_BIN, BINS = (1023 - 160) << 3, 256 << 3  # powers from 2^-160 to 2^96


@Kernel
def mean_squares(target: Array, output: Array, stretch: int, curves: Array) -> None:
    """The mean of |target - output|^2 over each `stretch` of rows, added to a row of `curves`."""
    share = 1 / stretch
    for point in range(len(curves)):
        curve = row(curves, point)
        for k in range(point * stretch, (point + 1) * stretch):
            wanted, given = row(target, k), row(output, k)
            for trial in range(curve.size):
                curve[trial] += share * square(widened(wanted[trial] - given[trial]))


@Kernel
def count_bins(bits: Array, counts: Array) -> None:
    """Add (points, trials) powers, viewed as integers, to the histogram of each point."""
    for point in range(len(bits)):
        for trial in range(bits.shape[1]):
            counts[point, min(max((bits[point, trial] >> BIN_SHIFT) - LOWEST_BIN, 0), BINS - 1)] += 1


@Kernel
def central_moments(values: Array, mean: Array, scatter: Array) -> None:
    """The mean (size, points) and scatter (size, size, points) of (points, size, trials) values, which
    are left centred."""
    points, size, trials = values.shape
    for point in range(points):
        for i in range(size):
            these = span(values, (point * size + i) * trials, trials)
            mean[i, point] = total(these) / trials
            add(these, -mean[i, point])
            for j in range(i + 1):
                others = span(values, (point * size + j) * trials, trials)
                scatter[i, j, point] = scatter[j, i, point] = dot(these, others)
