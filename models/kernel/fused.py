"""The kernel as one Triton program per person. Factors stay in registers, and no utility is ever written to memory.

The first pass over a person's tasks weighs each draw by the likelihood of their choices. The second takes the
gradient under those weights. Both take the draws a tile at a time, so F and R in the programs are a tile's sizes.
`compiled.py` gives the equations.
"""

# Triton compiles these functions itself, and reads an annotation as the type of a kernel's argument.
# ruff: noqa: ANN001, ANN202
# pyright: reportArgumentType=false, reportAttributeAccessIssue=false, reportOperatorIssue=false

import torch
import triton
import triton.language as tl
from torch import Tensor

from .interface import Results

_TILE = 4096  # A program holds this many factors x draws at once.
_DRAWS_PER_WARP = 128
_MOST_WARPS = 4


@triton.jit
def _log_odds(rival_gaps, factor_count, factor_tile, f):
    """Return one rival's utility less the chosen one's [R], and its loadings [F]."""
    loadings = tl.load(rival_gaps + f, mask=f < factor_count, other=0.0)
    random_part = tl.sum(loadings[:, None] * factor_tile, axis=0)
    base = tl.load(rival_gaps + factor_count)
    return random_part + base, loadings


@triton.jit
def _log_total_odds(task_gaps, rivals, factor_count, factor_tile, f, zeros):
    """Return minus the log-probability of one task's choice [R]. A shift by the best lets utilities be extreme."""
    best = zeros
    for j in range(rivals):
        log_odds = _log_odds(task_gaps + j * (factor_count + 1), factor_count, factor_tile, f)[0]
        best = tl.maximum(best, log_odds)
    chosen_odds = tl.exp(-best)
    rival_odds = zeros
    for j in range(rivals):
        log_odds = _log_odds(task_gaps + j * (factor_count + 1), factor_count, factor_tile, f)[0]
        rival_odds += tl.exp(log_odds - best)
    total = chosen_odds + rival_odds
    log_total = best + tl.log(total)
    rounded_away = rival_odds - (total - chosen_odds)
    return log_total + rounded_away / total


@triton.jit
def _person(
    gaps, factors, weights, log_likelihood, by_gaps, by_factors,
    tasks, rivals, factor_count, draws, factors_stride,
    needs_gaps: tl.constexpr, needs_factors: tl.constexpr, tile_factors: tl.constexpr, tile_draws: tl.constexpr,
):  # fmt: skip
    """Fill in one person's results. `weights` comes in as the log-weights, and goes out as the posterior."""
    person = tl.program_id(0).to(tl.int64)
    task_size = rivals * (factor_count + 1)
    gaps += person * tasks * task_size
    factors += person * factors_stride
    weights += person * draws
    f = tl.arange(0, tile_factors)
    zeros = tl.zeros([tile_draws], gaps.dtype.element_ty)

    # The first pass keeps a running logsumexp. Reducing `zeros` gives its two scalars the type of the gaps.
    peak = tl.max(zeros, axis=0) - 1e38  # Nearly the lowest float32.
    mass = tl.max(zeros, axis=0)
    for start in range(0, draws, tile_draws):
        r = start + tl.arange(0, tile_draws)
        in_range = (f < factor_count)[:, None] & (r < draws)[None, :]
        factor_tile = tl.load(factors + f[:, None] * draws + r[None, :], mask=in_range, other=0.0)
        loss = zeros
        rounding_error = zeros
        for t in range(tasks):  # A history can be long, so this is Kahan's summation.
            task_loss = _log_total_odds(gaps + t * task_size, rivals, factor_count, factor_tile, f, zeros)
            step = task_loss - rounding_error
            rounding_error = (loss + step - loss) - step
            loss += step
        log_weights = tl.load(weights + r, mask=r < draws, other=-float("inf"))
        log_joint = log_weights - loss
        tl.store(weights + r, log_joint, mask=r < draws)
        new_peak = tl.maximum(peak, tl.max(log_joint, axis=0))
        mass = mass * tl.exp(peak - new_peak) + tl.sum(tl.exp(log_joint - new_peak), axis=0)
        peak = new_peak
    tl.store(log_likelihood + person, peak.to(tl.float64) + tl.log(mass).to(tl.float64))
    tl.debug_barrier()

    # The second pass normalises the weights, and adds up the derivatives under them.
    for start in range(0, draws, tile_draws):
        r = start + tl.arange(0, tile_draws)
        log_joint = tl.load(weights + r, mask=r < draws, other=-float("inf"))
        posterior = tl.exp(log_joint - peak) / mass
        tl.debug_barrier()
        tl.store(weights + r, posterior, mask=r < draws)
        if needs_gaps or needs_factors:
            in_range = (f < factor_count)[:, None] & (r < draws)[None, :]
            factor_tile = tl.load(factors + f[:, None] * draws + r[None, :], mask=in_range, other=0.0)
            by_factor_tile = tl.zeros([tile_factors, tile_draws], gaps.dtype.element_ty)
            for t in range(tasks):
                log_total = _log_total_odds(gaps + t * task_size, rivals, factor_count, factor_tile, f, zeros)
                for j in range(rivals):
                    offset = t * task_size + j * (factor_count + 1)
                    log_odds, loadings = _log_odds(gaps + offset, factor_count, factor_tile, f)
                    probability = tl.exp(log_odds - log_total)
                    by_utility = probability * posterior  # [R]
                    if needs_gaps:
                        rival_row = by_gaps + person * tasks * task_size + offset
                        loadings_place = rival_row + f
                        by_loadings = tl.sum(factor_tile * by_utility[None, :], axis=1)
                        tl.atomic_add(loadings_place, by_loadings, mask=f < factor_count, sem="relaxed")
                        tl.atomic_add(rival_row + factor_count, tl.sum(by_utility, axis=0), sem="relaxed")
                    if needs_factors:
                        by_factor_tile += loadings[:, None] * by_utility[None, :]
            if needs_factors:
                tile_place = by_factors + (person * factor_count + f[:, None]) * draws + r[None, :]
                tl.store(tile_place, by_factor_tile, mask=in_range)


def evaluate(gaps: Tensor, factors: Tensor, log_weights: Tensor | None, results: Results) -> None:
    """Fill in `results`."""
    people, tasks, rivals, _ = gaps.shape
    _, factor_count, draws = factors.shape
    factors_stride = factor_count * draws
    if factors.stride(0) == 0:  # Everybody has the same factors, so one copy serves all.
        factors = factors[:1]
        factors_stride = 0
    factors = factors.to(gaps.dtype).contiguous()

    weights = gaps.new_empty(people, draws) if results.by_weights is None else results.by_weights
    if log_weights is None:
        weights.zero_()
    else:
        weights.copy_(log_weights)

    # The program needs a pointer for each derivative, so `weights` stands in for any that it will not write.
    needs_gaps = results.by_gaps is not None
    needs_factors = results.by_factors is not None
    by_gaps = weights if results.by_gaps is None else results.by_gaps
    by_factors = weights if results.by_factors is None else results.by_factors
    if needs_gaps:
        by_gaps.zero_()  # Each tile adds to it.

    tile_factors = triton.next_power_of_2(factor_count)
    tile_draws = min(triton.next_power_of_2(draws), max(_TILE // tile_factors, 1))
    warps = min(max(tile_draws // _DRAWS_PER_WARP, 1), _MOST_WARPS)
    with torch.cuda.device_of(gaps):
        _person[(people,)](
            gaps.contiguous(), factors, weights, results.log_likelihood, by_gaps, by_factors,
            tasks, rivals, factor_count, draws, factors_stride,
            needs_gaps, needs_factors, tile_factors, tile_draws,
            num_warps=warps,  # pyright: ignore[reportCallIssue]
        )  # fmt: skip
