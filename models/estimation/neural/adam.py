"""Torch's Adam without its `Optimizer` class, whose first use spends seconds importing the compiler."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam


class _State(NamedTuple):
    parameter: Tensor
    first_moment: Tensor
    second_moment: Tensor
    steps_taken: Tensor


class Adam:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._states = [
            _State(parameter, torch.zeros_like(parameter), torch.zeros_like(parameter), parameter.new_zeros(()))
            for parameter in parameters
        ]

    @torch.no_grad()
    def step(self, learning_rate: float, skip: Tensor) -> None:
        """Take one step, unless `skip` is true. That is read on the device, so the host need not wait for it."""
        states = [state for state in self._states if state.parameter.grad is not None]
        adam(
            params=[state.parameter for state in states],
            grads=[state.parameter.grad for state in states],  # pyright: ignore
            exp_avgs=[state.first_moment for state in states],
            exp_avg_sqs=[state.second_moment for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state.steps_taken for state in states],
            lr=learning_rate,
            found_inf=skip.float(),
            fused=True,
            # The rest are the defaults of `torch.optim.Adam`.
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )
