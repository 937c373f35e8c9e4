"""A family's options answer what the rest of the package asks of it before any torch is imported."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BeforeValidator

from ...errors import InputError, suggest
from ..section import Section


def _with_defaults(value: Any) -> Any:
    return {str(name): {} for name in value} if isinstance(value, list) else value


# This lets `["b_time"]` stand for `{"b_time": {}}`.
NamesOrMapping = BeforeValidator(_with_defaults)


@dataclass(frozen=True)
class Names:
    """Options can refer to these names. A category's levels appear as `name[level]`."""

    coefficients: list[str]
    covariates: list[str]  # The characteristics as numbers: a category gives one per level but the first.
    fixed: dict[str, float]

    def coefficients_of(self, field: str, names: Iterable[str]) -> list[str]:
        return _expand(field, "coefficient", names, self.coefficients)

    def covariates_of(self, field: str, names: Iterable[str]) -> list[str]:
        return _expand(field, "characteristic", names, self.covariates)

    @property
    def unfixed(self) -> list[str]:
        return [name for name in self.coefficients if name not in self.fixed]


def _expand(field: str, kind: str, names: Iterable[str], known: list[str]) -> list[str]:
    """Replace a category's name with those of its levels, drop repeats, and refuse a name that is not known."""
    expanded = []
    for name in names:
        matches = [other for other in known if other == name or other.startswith(f"{name}[")]
        if not matches:
            raise InputError("unknown_name", f"model.{field}: '{name}' is not a {kind}. {suggest(name, known)}")
        expanded += matches
    return list(dict.fromkeys(expanded))


class Options(Section):
    neural: ClassVar[bool] = False  # Whether the family is trained on minibatches, with people held out.
    has_random_tastes: ClassVar[bool] = False  # Whether a person's choices share one draw.
    has_coefficients: ClassVar[bool] = True
    default_draws: ClassVar[int] = 1
    default_starts: ClassVar[int] = 1

    def parameters(self, names: Names) -> list[str]:
        """List the names that `fixed` and `start` may use."""
        raise NotImplementedError

    def characteristics_used(self, listed: list[str]) -> list[str]:
        return listed

    def shifts(self, names: Names) -> dict[str, list[str]]:
        """Map each coefficient to the covariates that shift its mean linearly."""
        return {}

    @property
    def latent_classes(self) -> int:
        return 1

    @property
    def is_plain_logit(self) -> bool:
        """A plain logit's utility is linear in the parameters, and has no draws."""
        return False

    @property
    def drawn_classes(self) -> int:
        """The first row of noise picks evenly among this many latent classes. It is 0 where no row does."""
        return 0

    def spread_needed(self, names: Names) -> list[str]:
        """List the coefficients whose spread the family wants from a quick mixed logit, to start from."""
        return []

    def pinned(self, names: Names) -> dict[str, float]:
        """Map each coefficient whose level is fixed to that level, which the data then need not identify."""
        return {name: names.fixed[name] for name in names.coefficients if name in names.fixed}


def varying[T](random: dict[str, T] | None, default: T, names: Names) -> dict[str, T]:
    """Expand the `random` option to single coefficients. Left out, it takes every one that is not fixed."""
    if random is None:
        settings = dict.fromkeys(names.unfixed, default)
    else:
        settings = {}
        for name, setting in random.items():
            for coefficient in names.coefficients_of("random", [name]):
                settings[coefficient] = setting
    if not settings:
        raise InputError("invalid_field", "model.random: name at least one coefficient, or use the family 'mnl'.")
    return settings
