"""Raise the mistakes in one table, singly or together."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError, Problem


class Problems:
    """A mistake is raised at once or, inside `together`, with the others at the end. None can be overlooked.

    The length counts the mistakes that wait to be raised, so it is 0 outside `together`.
    """

    def __init__(self) -> None:
        self._waiting: list[Problem] = []
        self._open_blocks = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, problem: Problem) -> None:
        self._waiting.append(problem)
        if not self._open_blocks:
            self._raise()

    @contextmanager
    def together(self) -> Iterator[None]:
        """Go on after a mistake until the block ends, and then raise all that have been found so far.

        An inner block raises when it ends too, so the code after any block can rely on what the block read.
        """
        self._open_blocks += 1
        try:
            yield
        finally:
            self._open_blocks -= 1
        if self._waiting:
            self._raise()

    def _raise(self) -> None:
        problems = self._waiting
        self._waiting = []
        missing_columns = [problem for problem in problems if problem.code == "unknown_column"]
        if missing_columns:  # A missing column also looks empty, so missing columns are reported alone.
            raise InputError.of(missing_columns)
        raise InputError.of(problems)
