"""What the rest of the package may ask of a family before any torch is imported."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from pydantic import BeforeValidator

from ...errors import InputError, suggest
from ..section import Section

T = TypeVar("T")


def _with_defaults(value: Any) -> Any:
    return {str(name): {} for name in value} if isinstance(value, list) else value


# Lets `["b_time"]` stand for `{"b_time": {}}`.
NamesOrMapping = BeforeValidator(_with_defaults)


@dataclass(frozen=True)
class Names:
    """The names that options can refer to. A category's levels appear as `name[level]`."""

    coefficients: list[str]
    covariates: list[str]  # the characteristics as numbers: a category gives one per level but the first
    fixed: dict[str, float]

    def coefficients_of(self, field: str, names: Iterable[str]) -> list[str]:
        return _expand(field, "coefficient", names, self.coefficients)

    def covariates_of(self, field: str, names: Iterable[str]) -> list[str]:
        return _expand(field, "characteristic", names, self.covariates)

    @property
    def unfixed(self) -> list[str]:
        return [name for name in self.coefficients if name not in self.fixed]


def _expand(field: str, kind: str, names: Iterable[str], known: list[str]) -> list[str]:
    expanded = []
    for name in names:
        matches = [other for other in known if other == name or other.startswith(f"{name}[")]
        if not matches:
            raise InputError("unknown_name", f"model.{field}: '{name}' is not a {kind}. {suggest(name, known)}")
        expanded += matches
    return list(dict.fromkeys(expanded))


class Options(Section):
    neural: ClassVar[bool] = False  # trained on minibatches, with people held out
    has_random_tastes: ClassVar[bool] = False  # a person's choices share one draw
    has_coefficients: ClassVar[bool] = True
    default_draws: ClassVar[int] = 1
    default_starts: ClassVar[int] = 1

    def parameters(self, names: Names) -> list[str]:
        """The names that `fixed` and `start` may use."""
        raise NotImplementedError

    def characteristics_used(self, listed: list[str]) -> list[str]:
        return listed

    def shifts(self, names: Names) -> dict[str, list[str]]:
        """Coefficient to the covariates that shift its mean linearly."""
        return {}

    @property
    def is_plain_logit(self) -> bool:
        """Whether utility is linear in the parameters, with no draws."""
        return False

    def spread_needed(self, names: Names) -> list[str]:
        """The coefficients whose spread the family wants from a quick mixed logit, to start from."""
        return []

    def pinned(self, names: Names) -> dict[str, float]:
        """Coefficients whose level is fixed, so that the data need not identify it."""
        return {name: names.fixed[name] for name in names.coefficients if name in names.fixed}


def varying(random: dict[str, T] | None, default: T, names: Names) -> dict[str, T]:
    """The `random` option by single coefficient. Left out, it takes every one that is not fixed."""
    if random is None:
        chosen = dict.fromkeys(names.unfixed, default)
    else:
        chosen = {one: how for name, how in random.items() for one in names.coefficients_of("random", [name])}
    if not chosen:
        raise InputError("invalid_field", "model.random: name at least one coefficient, or use the family 'mnl'.")
    return chosen
