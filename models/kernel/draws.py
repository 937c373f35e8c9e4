"""Noise for simulation. A person's draws depend on their number alone, so they can be made block by block."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np
import scipy
import torch
from torch import Tensor

from ..spec.estimation import DrawType
from ..stored.noise import NoiseKind, sobol_points
from .transfer import send

_BITS = 23  # float32 holds the centre of each cell of this grid exactly
_ONE = 0x3F800000  # the bits of 1.0; with those of a cell, they read as a float32 between 1 and 2
_HALTON_DISCARDED = 100
_HALTON_BLOCK = 2**17


class Draws:
    def __init__(
        self,
        kinds: Sequence[NoiseKind],
        count: int,
        people: int,
        seed: int | Sequence[int],
        device: torch.device,
        draw_type: DrawType = "sobol",
    ) -> None:
        self.count, self.dimensions, self._type = count, len(kinds), draw_type
        self._device, self._people = device, people
        runs = [list(run) for kind, run in groupby(range(len(kinds)), kinds.__getitem__) if kind == "normal"]
        self._normal = [slice(run[0], run[-1] + 1) for run in runs]
        self._random = np.random.default_rng(seed)
        if draw_type == "sobol":
            points = (sobol_points(len(kinds), count, self._random) * 2**_BITS).astype(np.int32) | _ONE
        else:
            points = self._random.permuted(np.tile(np.arange(count, dtype=np.int32), (len(kinds), 1)), axis=1)
        self._points = torch.as_tensor(points, device=device)  # [S,R]
        self.redraw()

    def redraw(self) -> None:
        """Give everybody a new random shift."""
        shifts = self._random.integers(2**_BITS, size=(self._people, self.dimensions, 1), dtype=np.int32)
        self._shifts = send(torch.from_numpy(shifts), self._device)

    def noise(self, people: Tensor, count: int | None = None) -> Tensor:
        """The first `count` draws of these people, [P,S,R]: uniform on (0, 1) or standard normal."""
        count = count or self.count
        if not self.dimensions:
            return torch.empty(1, 0, count, device=self._device)
        noise = {"sobol": self._sobol, "halton": self._halton, "mlhs": self._mlhs}[self._type](people, count)
        for rows in self._normal:
            noise[:, rows].mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))
        return noise

    def _sobol(self, people: Tensor, count: int) -> Tensor:
        """One scrambled sequence, with a digital shift per person, which keeps its balance."""
        return (self._points[:, :count] ^ self._shifts[people]).view(torch.float32).sub_(1 - 2.0 ** -(_BITS + 1))

    def _mlhs(self, people: Tensor, count: int) -> Tensor:
        """Modified Latin hypercube (Hess, Train and Polak, 2006): even spacing, shifted and shuffled."""
        shifts = self._shifts[people]
        order = (torch.arange(count, device=self._device) + shifts) % self.count
        cells = self._points.expand(len(people), -1, -1).gather(2, order)
        return _inside((cells + (shifts.double() + 0.5) * 2.0**-_BITS) / self.count)

    def _halton(self, people: Tensor, count: int) -> Tensor:
        """Consecutive blocks of the plain sequence, as in Train (2009)."""
        last, steps = _HALTON_DISCARDED + self._people * self.count, torch.arange(count, device=self._device)
        noise = torch.empty(len(people), self.dimensions, count, device=self._device)
        size = max(_HALTON_BLOCK // count, 1)
        for dimension, prime in enumerate(scipy.stats.qmc.Halton(self.dimensions, scramble=False).base):
            table = torch.zeros(1, dtype=torch.float64, device=self._device)
            while len(table) ** 2 < last:  # radical inverses of all numbers with half as many digits
                digits = torch.arange(prime, dtype=torch.float64, device=self._device)
                table = ((table[:, None] + digits) / prime).flatten()
            for some, rows in zip(people.split(size), noise.split(size), strict=True):
                index = _HALTON_DISCARDED + some[:, None] * self.count + steps
                high = index // len(table)
                rows[:, dimension] = table.take(index - high * len(table)) + (table / len(table)).take(high)
        return _inside(noise)


def _inside(uniform: Tensor) -> Tensor:
    return uniform.float().clamp_(2.0**-24, 1 - 2.0**-24)
