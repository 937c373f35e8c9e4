"""Noise for simulation. A person's noise depends on their number alone, so it can be made block by block."""

import math
from collections.abc import Sequence
from copy import copy
from itertools import groupby
from typing import Self

import numpy as np
import scipy
import torch
from torch import Tensor

from ..spec.estimation import DrawType
from ..stored.noise import NoiseKind, sobol_points
from .transfer import send

_GRID_SIZE = 2**23  # Cut (0, 1) into this many intervals, and float32 holds the centre of each exactly.
_HALF_INTERVAL = 0.5 / _GRID_SIZE
_BITS_OF_ONE = 0x3F800000  # Joined with an interval's number, the bits of 1.0 read as a float32 between 1 and 2.
_HALTON_DISCARDED = 100
_HALTON_BLOCK = 2**17  # This many points of the sequence are looked up at once.


class Draws:
    """Quasi-random noise for `people` people. Each gets `count` draws, with one row for each of `kinds`."""

    def __init__(
        self,
        kinds: Sequence[NoiseKind],
        count: int,
        people: int,
        seed: int | Sequence[int],
        device: torch.device,
        draw_type: DrawType | None = None,
    ) -> None:
        self.count = count  # R
        self.dimensions = len(kinds)  # S
        self._people = people
        self._device = device
        self._draw_type = draw_type or "sobol"
        self._normal_rows = _normal_rows(kinds)
        self._random = np.random.default_rng(seed)
        self._points = torch.as_tensor(self._shared_points(), device=device)
        self.redraw()

    def _shared_points(self) -> np.ndarray:
        """Return the integers [S,R] that each person shifts: a Sobol sequence's bits, or else shuffled strata."""
        if self._draw_type == "sobol":
            points = sobol_points(self.dimensions, self.count, self._random)
            return (points * _GRID_SIZE).astype(np.int32) | _BITS_OF_ONE
        strata = np.tile(np.arange(self.count, dtype=np.int32), (self.dimensions, 1))
        return self._random.permuted(strata, axis=1)

    def redraw(self) -> None:
        """Give everybody a new random shift."""
        shifts = self._random.integers(_GRID_SIZE, size=(self._people, self.dimensions, 1), dtype=np.int32)
        self._shifts = send(torch.from_numpy(shifts), self._device)

    def of_kinds(self, kinds: Sequence[NoiseKind]) -> Self:
        """Return the first rows of these draws, as noise of other kinds."""
        first = copy(self)
        first.dimensions = len(kinds)
        first._normal_rows = _normal_rows(kinds)
        first._points = self._points[: len(kinds)]
        first._shifts = self._shifts[:, : len(kinds)]
        return first

    def noise(self, people: Tensor, count: int | None = None) -> Tensor:
        """Return the noise [P,S,R] of these people's first `count` draws: uniform on (0, 1), or standard normal."""
        return self._generate(people, count, self._normal_rows)

    def scores(self, people: Tensor, count: int | None = None) -> Tensor:
        """Return the same draws with every row as standard normal, whatever its kind."""
        return self._generate(people, count, [slice(None)])

    def _generate(self, people: Tensor, count: int | None, normal_rows: list[slice]) -> Tensor:
        if count is None:
            count = self.count
        if not self.dimensions:
            return torch.empty(1, 0, count, device=self._device)
        make_uniform = {"sobol": self._sobol, "halton": self._halton, "mlhs": self._mlhs}[self._draw_type]
        noise = make_uniform(people, count)
        for rows in normal_rows:
            noise[:, rows].mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))  # The normal quantile, in place.
        return noise

    def _sobol(self, people: Tensor, count: int) -> Tensor:
        """Give each person a digital shift of one scrambled sequence, which keeps its balance."""
        bits = self._points[:, :count] ^ self._shifts[people]
        one_to_two = bits.view(torch.float32)
        return one_to_two.sub_(1 - _HALF_INTERVAL)

    def _mlhs(self, people: Tensor, count: int) -> Tensor:
        """Make a modified Latin hypercube (Hess, Train and Polak, 2006): even spacing, shifted and shuffled."""
        shifts = self._shifts[people]  # [P,S,1]
        order = (torch.arange(count, device=self._device) + shifts) % self.count  # [P,S,R]
        strata = self._points.expand(len(people), -1, -1).gather(2, order)
        within_stratum = (shifts.double() + 0.5) / _GRID_SIZE
        return _strictly_inside((strata + within_stratum) / self.count)

    def _halton(self, people: Tensor, count: int) -> Tensor:
        """Give each person a consecutive block of the plain sequence, as in Train (2009).

        Point n is the radical inverse of n. It is put together from those of the low and the high half of n's digits.
        """
        sequence_length = _HALTON_DISCARDED + self._people * self.count
        people_per_block = max(_HALTON_BLOCK // count, 1)
        draw_numbers = torch.arange(count, device=self._device)
        noise = torch.empty(len(people), self.dimensions, count, device=self._device)
        primes = scipy.stats.qmc.Halton(self.dimensions, scramble=False).base
        for dimension, prime in enumerate(primes):
            inverses = _radical_inverses(prime, sequence_length, self._device)
            blocks = zip(people.split(people_per_block), noise.split(people_per_block), strict=True)
            for block_people, block_noise in blocks:
                point_numbers = _HALTON_DISCARDED + block_people[:, None] * self.count + draw_numbers  # [P,R]
                high = point_numbers // len(inverses)
                low = point_numbers - high * len(inverses)
                block_noise[:, dimension] = inverses.take(low) + (inverses / len(inverses)).take(high)
        return _strictly_inside(noise)


def to_noise(kinds: Sequence[NoiseKind], scores: Tensor) -> Tensor:
    """Turn normal scores [P,S,R] into noise: their normal probability in uniform rows, and unchanged in the rest."""
    if "uniform" not in kinds:
        return scores
    uniform = torch.special.ndtr(scores).clamp(_HALF_INTERVAL, 1 - _HALF_INTERVAL)
    for rows in _normal_rows(kinds):
        uniform = uniform.slice_scatter(scores[:, rows], dim=1, start=rows.start, end=rows.stop)
    return uniform


def _normal_rows(kinds: Sequence[NoiseKind]) -> list[slice]:
    """Find each run of consecutive normal rows. A slice is a view, so it can be transformed in place."""
    runs = []
    start = 0
    for kind, run in groupby(kinds):
        stop = start + len(list(run))
        if kind == "normal":
            runs.append(slice(start, stop))
        start = stop
    return runs


def _radical_inverses(prime: int, sequence_length: int, device: torch.device) -> Tensor:
    """Tabulate the radical inverses of all numbers with half as many digits as `sequence_length`."""
    digits = torch.arange(prime, dtype=torch.float64, device=device)
    inverses = torch.zeros(1, dtype=torch.float64, device=device)
    while len(inverses) ** 2 < sequence_length:
        inverses = ((inverses[:, None] + digits) / prime).flatten()
    return inverses


def _strictly_inside(uniform: Tensor) -> Tensor:
    """Round to float32, but never to 0 or 1, whose normal quantiles are infinite."""
    return uniform.float().clamp_(_HALF_INTERVAL, 1 - _HALF_INTERVAL)
