"""A Fourier transform for kernels, and arithmetic on its spectra.

A frame and its spectrum are both real arrays of 2 x bins numbers: real parts, then imaginary parts. A
real signal simply fills the whole frame. Turning each number by a quarter of a bin makes that its exact
transform at the odd multiples of pi / (2 x bins), so there is no unpacking and no special bin at either
end. Products of spectra convolve as usual, but what wraps round a real frame changes sign.

Bins come in bit-reversed order, which no product minds; `Fourier._frequencies` says where each one lies.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, aligned_rows
from tapwise.engine.compiler import part, shared
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import row

FEWEST_BINS = 32  # half of them must fill the widest register


@dataclass
class Bins:
    """A register's worth of complex numbers, with real and imaginary parts apart."""

    real: Any
    imag: Any

    def __add__(self, other: "Bins") -> "Bins":
        return Bins(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Bins") -> "Bins":
        return Bins(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Bins | Vector") -> "Bins":
        if isinstance(other, Vector):
            return Bins(self.real * other, self.imag * other)
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Bins(a * c - b * d, a * d + b * c)

    def against(self, other: "Bins") -> "Bins":
        """self * conj(other)."""
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Bins(a * c + b * d, b * c - a * d)

    def power(self) -> Vector:
        return self.real * self.real + self.imag * self.imag

    def store(self, value: "Bins") -> None:
        self.real.store(value.real)
        self.imag.store(value.imag)


def binwise(sums: int = 0) -> Callable[[Callable[..., Any]], Any]:
    """`lanewise` over bins. Arguments annotated `Bins` are spectra, and the first must be one."""

    def decorate(body: Callable[..., Any]) -> Any:
        spectra = [parameter.annotation is Bins for parameter in inspect.signature(body).parameters.values()]

        @functools.wraps(body)
        def paired(*operands: Any) -> Any:
            pairs = zip(operands, spectra, strict=True)
            return body(*(Bins(item, item.section(1)) if spectrum else item for item, spectrum in pairs))

        return lanewise(sums, sections=2)(paired)

    return decorate


@binwise()
def multiply(target: Bins, a: Bins, b: Bins) -> None:
    target.store(a * b)


@binwise()
def add_product(target: Bins, a: Bins, b: Bins) -> None:
    target.store(target + a * b)


@binwise()
def add_power(spectrum: Bins, target: Stretch, gain: Vector) -> None:
    """target += gain * |spectrum|^2, with one number for each bin."""
    target.store(target + gain * spectrum.power())


@binwise()
def _untwist(target: Bins, source: Bins, twist: Bins, scale: Vector) -> None:
    target.store(source.against(twist) * scale)


def _sections(whole: Stretch, count: int) -> list[Bins]:
    """Numbers k, k + bins / count, k + 2 bins / count and so on."""
    return [Bins(whole.section(number), whole.section(count + number)) for number in range(count)]


def _neighbours(plane: Stretch, count: int) -> list[Stretch]:
    """The registers that hold numbers count * k to count * k + count - 1."""
    (data, at, _), registers = plane.place, plane.registers
    first = registers.builder.mul(at, registers.index(count))
    places = (registers.builder.add(first, registers.index(n * registers.count)) for n in range(count))
    return [Stretch(registers, data, place, None, plane.length) for place in places]


def _shuffled(a: Vector, b: Vector, order: Array) -> list[Vector]:
    """Two registers, with their numbers taken in this order."""
    return [a.mixed(b, half.tolist()) for half in np.split(order, 2)]


def _woven(vectors: Sequence[Vector]) -> list[Vector]:
    """Their first numbers, then their second ones, and so on."""
    if len(vectors) == 1:
        return list(vectors)
    order = np.arange(2 * vectors[0].registers.count).reshape(2, -1).T.ravel()
    pairs = zip(_woven(vectors[::2]), _woven(vectors[1::2]), strict=True)
    return [vector for pair in pairs for vector in _shuffled(*pair, order)]


def _unwoven(vectors: Sequence[Vector]) -> list[Vector]:
    if len(vectors) == 1:
        return list(vectors)
    order = np.arange(2 * vectors[0].registers.count).reshape(-1, 2).T.ravel()
    even, odd = zip(*(_shuffled(a, b, order) for a, b in zip(vectors[::2], vectors[1::2], strict=True)), strict=True)
    return [vector for pair in zip(_unwoven(even), _unwoven(odd), strict=True) for vector in pair]


def _store_woven(whole: Stretch, values: list[Bins]) -> None:
    count = len(values)
    for plane, parts in ((whole, [v.real for v in values]), (whole.section(count), [v.imag for v in values])):
        for place, vector in zip(_neighbours(plane, count), _woven(parts), strict=True):
            place.store(vector)


def _load_unwoven(whole: Stretch, count: int) -> list[Bins]:
    return list(map(Bins, *(_unwoven(_neighbours(plane, count)) for plane in (whole, whole.section(count)))))


def _with_quarter_turns(a: Bins, b: Bins) -> tuple[Bins, Bins]:
    """a - j b and a + j b."""
    return Bins(a.real + b.imag, a.imag - b.real), Bins(a.real - b.imag, a.imag + b.real)


@lanewise(sections=4)
def _stage(target: Stretch, source: Stretch, twiddles: Stretch) -> None:
    low, high = _sections(source, 2)
    _store_woven(target, [low + high, (low - high) * Bins(twiddles, twiddles.section(1))])


@lanewise(sections=4)
def _inverse_stage(target: Stretch, source: Stretch, twiddles: Stretch) -> None:
    (even, odd), (low, high) = _load_unwoven(source, 2), _sections(target, 2)
    odd = odd.against(Bins(twiddles, twiddles.section(1)))
    low.store(even + odd)
    high.store(even - odd)


@lanewise(sections=8)
def _two_stages(target: Stretch, source: Stretch, twiddles: Stretch) -> None:
    (a, b, c, d), turn = _sections(source, 4), Bins(twiddles, twiddles.section(2))
    (third, fourth), twice = _with_quarter_turns(a - c, b - d), turn * turn
    a, b = a + c, b + d
    _store_woven(target, [a + b, (a - b) * twice, third * turn, fourth * (turn * twice)])


@lanewise(sections=8)
def _two_inverse_stages(target: Stretch, source: Stretch, twiddles: Stretch) -> None:
    (a, b, c, d), turn = _load_unwoven(source, 4), Bins(twiddles, twiddles.section(2))
    twice = turn * turn
    b, c, d = b.against(twice), c.against(turn), d.against(turn * twice)
    fourth, second = _with_quarter_turns(a - b, c - d)
    a, c = a + b, c + d
    for place, value in zip(_sections(target, 4), (a + c, second, a - c, fourth), strict=True):
        place.store(value)


@shared
def _analyse(plan: "Fourier", spectrum: Array, frame: Array) -> None:
    passes = len(plan.twiddles) - plan.pairs
    source, target = (plan.spare, spectrum) if passes % 2 else (spectrum, plan.spare)
    multiply(source, frame, plan.twist)
    for number in range(passes):
        if number < plan.pairs:
            _two_stages(target, source, row(plan.twiddles, 2 * number))
        else:
            _stage(target, source, row(plan.twiddles, number + plan.pairs))
        source, target = target, source


@shared
def _synthesise(plan: "Fourier", frame: Array, spectrum: Array) -> None:
    source, target, other = spectrum, plan.spare, frame
    for number in range(len(plan.twiddles) - plan.pairs - 1, -1, -1):
        if number < plan.pairs:
            _two_inverse_stages(target, source, row(plan.twiddles, 2 * number))
        else:
            _inverse_stage(target, source, row(plan.twiddles, number + plan.pairs))
        source, target, other = target, other, target
    _untwist(frame, source, plan.twist, 2 / frame.size)


@part
class Fourier(NamedTuple):
    """Pease's radix-2 algorithm, whose stages all have one shape and so all fill whole registers.

    Where a quarter of the bins fills a register, stages are taken two at a time, which halves the passes over memory.
    """

    twiddles: Array  # a row for each stage
    twist: Array
    spare: Array
    pairs: int  # of stages, which come first

    def analyse(self, spectrum: Array, frame: Array) -> None:
        """The two may be one array, here and in `synthesise`."""
        _analyse(self, spectrum, frame)

    def synthesise(self, frame: Array, spectrum: Array) -> None:
        _synthesise(self, frame, spectrum)

    def _order(self) -> Array:
        """The bit-reversing permutation."""
        return np.arange(self.twist.size // 2).reshape((2,) * len(self.twiddles)).T.ravel()

    def _frequencies(self) -> Array:
        """Of each bin of a twisted transform, in radians a sample between -pi and pi."""
        return 2 * np.pi * (((self._order() - 0.25) * 2 / self.twist.size + 0.5) % 1 - 0.5)

    def _spectra(self, frames: Array) -> Array:
        """`analyse` for Python, along the last axis."""
        return _apart(np.fft.fft(_joined(frames) * _joined(self.twist))[..., self._order()])

    def _frames(self, spectra: Array) -> Array:
        """`synthesise` likewise."""
        return _apart(np.fft.ifft(_joined(spectra)[..., self._order()]) / _joined(self.twist))


def _apart(numbers: Array) -> Array:
    return np.concatenate([numbers.real, numbers.imag], axis=-1)


def _joined(planes: Array) -> Array:
    real, imaginary = np.split(planes, 2, axis=-1)
    return real + 1j * imaginary


def fourier(bins: int, dtype: DTypeLike, twisted: bool = True) -> Fourier:
    """`bins` is a power of two, and at least FEWEST_BINS. Unless `twisted`, it is the plain complex DFT."""
    stages = np.arange(bins.bit_length() - 1)[:, None]
    twiddles = aligned_rows(len(stages), bins, dtype)
    twiddles[:] = _apart(np.exp(-2j * np.pi * (np.arange(bins // 2) >> stages << stages) / bins))
    twist, spare = aligned_rows(2, 2 * bins, dtype)
    twist[:] = _apart(np.exp(twisted * 0.5j * np.pi * np.arange(bins) / bins))
    return Fourier(twiddles, twist, spare, len(stages) // 2 if bins > FEWEST_BINS else 0)
