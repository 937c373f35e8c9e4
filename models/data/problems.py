"""The mistakes found in one table."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError, Problem


class Problems:
    """A mistake is raised at once or, inside `together`, with the others at the end. None can be overlooked."""

    def __init__(self) -> None:
        self._found: list[Problem] = []
        self._open_blocks = 0

    def __len__(self) -> int:
        return len(self._found)

    def add(self, problem: Problem) -> None:
        self._found.append(problem)
        if not self._open_blocks:
            self._raise()

    @contextmanager
    def together(self) -> Iterator[None]:
        """Go on after a mistake until the block ends, and then raise all that have been found so far."""
        self._open_blocks += 1
        try:
            yield
        finally:
            self._open_blocks -= 1
        if self._found:
            self._raise()

    def _raise(self) -> None:
        """A missing column also looks empty, so missing columns are reported alone."""
        missing = [problem for problem in self._found if problem.code == "unknown_column"]
        error = InputError.of(missing or self._found)
        self._found = []
        raise error
