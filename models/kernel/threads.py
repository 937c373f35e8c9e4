"""Hand tensors to a compiled kernel as arrays, and share its people out among threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from .interface import Results

_FEWEST_PER_THREAD = 2**18  # A thread is worth waking for this many simulated utilities.


def share_out(
    work: Callable, gaps: Tensor, factors: Tensor, log_weights: Tensor | None, results: Results, *more: np.ndarray
) -> None:
    """Fill in `results`, by calls of work(start, stop, *inputs, *results, *more) for shares of the people."""
    people, tasks, rivals, _ = gaps.shape
    draws = factors.shape[2]
    if log_weights is None:
        log_weights = gaps.new_zeros(1, draws)
    inputs = [as_input(tensor, gaps.dtype) for tensor in (gaps.contiguous(), factors, log_weights)]
    derivatives = [as_output(derivative, like) for derivative, like in zip(results[1:], inputs, strict=True)]
    arrays = [*inputs, results.log_likelihood.numpy(), *derivatives, *more]
    on_threads(work, people, people * tasks * rivals * draws, arrays)


def on_threads(work: Callable, rows: int, utilities: int, arrays: Sequence[np.ndarray]) -> None:
    """Call work(start, stop, *arrays) for shares of the rows, on at most as many threads as torch uses."""
    threads = max(min(torch.get_num_threads(), utilities // _FEWEST_PER_THREAD), 1)
    own, *shares = pairwise(rows * thread // threads for thread in range(threads + 1))
    with ThreadPoolExecutor(threads) as pool:  # A pool that outlived the call would hang in a forked process.
        others = [pool.submit(work, *share, *arrays) for share in shares]
        work(*own, *arrays)
    for other in others:
        other.result()


def as_input(tensor: Tensor, dtype: torch.dtype) -> np.ndarray:
    if tensor.stride(0) == 0:  # It is the same for everybody, so one row serves all.
        tensor = tensor[:1]
    return tensor.detach().to(dtype).contiguous().numpy()


def as_output(derivative: Tensor | None, like: np.ndarray) -> np.ndarray:
    """An unwanted derivative has no rows, but the type of a wanted one, so that one compilation serves for both."""
    return np.empty_like(like[:0]) if derivative is None else derivative.numpy()
