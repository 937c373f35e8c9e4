"""The kernel as one Triton program per person. Draws stay in registers, and no utility is ever written to memory.

The first pass over a person's tasks weighs each draw by the likelihood of their choices. The second takes the
gradient under those weights.
"""

# Triton compiles these functions itself, and reads an annotation as the type of a kernel's argument.
# ruff: noqa: ANN001, ANN202
# pyright: reportArgumentType=false, reportAttributeAccessIssue=false, reportOperatorIssue=false

import torch
import triton
import triton.language as tl
from torch import Tensor

from .blocked import Results

_TILE = 4096  # factors x draws that a program holds at once


@triton.jit
def _gap(row, factors, drawn, f):
    """[R]: one rival's utility less the chosen one's, and [F]: its loadings."""
    loadings = tl.load(row + f, mask=f < factors, other=0.0)
    return tl.sum(loadings[:, None] * drawn, axis=0) + tl.load(row + factors), loadings


@triton.jit
def _log_total(task, rivals, factors, drawn, f, zero):
    """[R]: minus the log-probability of one task's choice. Shifted by the best, so no utility is too extreme."""
    best = zero
    for j in range(rivals):
        best = tl.maximum(best, _gap(task + j * (factors + 1), factors, drawn, f)[0])
    own, others = tl.exp(-best), zero
    for j in range(rivals):
        others += tl.exp(_gap(task + j * (factors + 1), factors, drawn, f)[0] - best)
    total = own + others
    return best + tl.log(total) + (others - (total - own)) / total  # with what the sum rounded away


@triton.jit
def _person(
    gaps, draws, joint, log_likelihood, by_gaps, by_draws,
    tasks, rivals, factors, count, draws_stride,
    needs_gaps: tl.constexpr, needs_draws: tl.constexpr, tile_factors: tl.constexpr, tile_draws: tl.constexpr,
):  # fmt: skip
    """`joint` comes in as the log-weights, and goes out as the posterior."""
    person = tl.program_id(0).to(tl.int64)
    width = rivals * (factors + 1)
    gaps += person * tasks * width
    draws += person * draws_stride
    joint += person * count
    f = tl.arange(0, tile_factors)
    zero = tl.zeros([tile_draws], gaps.dtype.element_ty)

    peak = tl.max(zero, axis=0) - 1e38
    mass = tl.max(zero, axis=0)
    for start in range(0, count, tile_draws):
        r = start + tl.arange(0, tile_draws)
        cells = (f < factors)[:, None] & (r < count)[None, :]
        drawn = tl.load(draws + f[:, None] * count + r[None, :], mask=cells, other=0.0)
        loss, lost = zero, zero
        for t in range(tasks):  # Kahan's summation, since a history can be long
            step = _log_total(gaps + t * width, rivals, factors, drawn, f, zero) - lost
            lost = (loss + step - loss) - step
            loss += step
        logs = tl.load(joint + r, mask=r < count, other=-float("inf")) - loss
        tl.store(joint + r, logs, mask=r < count)
        higher = tl.maximum(peak, tl.max(logs, axis=0))
        mass = mass * tl.exp(peak - higher) + tl.sum(tl.exp(logs - higher), axis=0)
        peak = higher
    tl.store(log_likelihood + person, peak.to(tl.float64) + tl.log(mass).to(tl.float64))
    tl.debug_barrier()

    for start in range(0, count, tile_draws):
        r = start + tl.arange(0, tile_draws)
        posterior = tl.exp(tl.load(joint + r, mask=r < count, other=-float("inf")) - peak) / mass
        tl.debug_barrier()
        tl.store(joint + r, posterior, mask=r < count)
        if needs_gaps or needs_draws:
            cells = (f < factors)[:, None] & (r < count)[None, :]
            drawn = tl.load(draws + f[:, None] * count + r[None, :], mask=cells, other=0.0)
            by_drawn = tl.zeros([tile_factors, tile_draws], gaps.dtype.element_ty)
            for t in range(tasks):
                log_total = _log_total(gaps + t * width, rivals, factors, drawn, f, zero)
                for j in range(rivals):
                    place = t * width + j * (factors + 1)
                    gap, loadings = _gap(gaps + place, factors, drawn, f)
                    pull = tl.exp(gap - log_total) * posterior
                    if needs_gaps:
                        row = by_gaps + person * tasks * width + place
                        tl.atomic_add(row + f, tl.sum(drawn * pull[None, :], axis=1), mask=f < factors, sem="relaxed")
                        tl.atomic_add(row + factors, tl.sum(pull, axis=0), sem="relaxed")
                    if needs_draws:
                        by_drawn += loadings[:, None] * pull[None, :]
            if needs_draws:
                tl.store(by_draws + (person * factors + f[:, None]) * count + r[None, :], by_drawn, mask=cells)


def evaluate(gaps: Tensor, draws: Tensor, log_weights: Tensor | None, results: Results) -> None:
    people, tasks, rivals, _ = gaps.shape
    _, factors, count = draws.shape
    shared = draws.stride(0) == 0
    draws = (draws[:1] if shared else draws).to(gaps.dtype).contiguous()
    joint = gaps.new_empty(people, count) if results.by_weights is None else results.by_weights
    joint.zero_() if log_weights is None else joint.copy_(log_weights)
    by_gaps, by_draws = (joint if tensor is None else tensor for tensor in (results.by_gaps, results.by_draws))
    if results.by_gaps is not None:
        by_gaps.zero_()
    tile_factors = triton.next_power_of_2(factors)
    tile_draws = min(triton.next_power_of_2(count), max(_TILE // tile_factors, 1))
    with torch.cuda.device_of(gaps):
        _person[(people,)](
            gaps.contiguous(), draws, joint, results.log_likelihood, by_gaps, by_draws,
            tasks, rivals, factors, count, 0 if shared else factors * count,
            results.by_gaps is not None, results.by_draws is not None, tile_factors, tile_draws,
            num_warps=min(max(tile_draws // 128, 1), 4),  # pyright: ignore[reportCallIssue]
        )  # fmt: skip
