"""Choose the models that a comparison fits, all on one split."""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from .. import limits
from ..queries.parts.focus import Focus
from ..spec.estimation import Device
from ..spec.options import AnyOptions
from ..spec.options.parametric import MixedLogitOptions, MnlOptions
from ..spec.spec import Spec
from ..training.prepare import prepare


class Rung(NamedTuple):
    """What a model on the ladder adds to the multinomial logit."""

    heterogeneity: str  # "none", "systematic", or "random", which includes systematic.
    non_linear: bool  # Whether it has the residual networks.


# The label of each rung's model.
LADDER = {
    Rung("none", non_linear=False): "mnl",
    Rung("systematic", non_linear=False): "tastenet",
    Rung("random", non_linear=False): "mdn_logit",
    Rung("none", non_linear=True): "mnl + residual",
    Rung("systematic", non_linear=True): "tastenet + residual",
    Rung("random", non_linear=True): "hybrid",
}


class Candidates(Focus):
    spec: Spec
    models: dict[Annotated[str, Field(min_length=1, max_length=100)], AnyOptions] = Field(
        default={}, max_length=limits.COMPARED_MODELS
    )
    """Label to `model` section. Left out: the ladder from MNL to the hybrid, two parametric baselines, and MAPL."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.spec.estimation.split.test == 0:
            raise ValueError("spec.estimation.split: a comparison scores test people, so it needs some.")
        if "mapl" in self.models and self.models["mapl"].family != "mapl":
            raise ValueError("models: the label 'mapl' is kept for that family, which is the baseline.")
        return self

    @property
    def baseline(self) -> str:
        """Return the label of MAPL. It assumes least, so the others' conclusions are set beside its."""
        for label, options in self.models.items():
            if options.family == "mapl":
                return label
        return "mapl"

    def specs(self) -> dict[str, Spec]:
        """Return each model's spec, by its label. Only the baseline pays for intervals."""
        if self.models:
            models = {label: self._with_shifts(options) for label, options in self.models.items()}
        else:
            models = self._default_models()
        models.setdefault(self.baseline, {"family": "mapl"})
        return {
            label: self.spec.varied(model, ["validation", "test"], with_replicates=label == self.baseline)
            for label, model in models.items()
        }

    def prepare(self, table: Any) -> set[Device]:
        """Check the models that must be sound, and return their devices.

        Every model that the user wrote must be sound. Of the default ones, only the baseline must.
        """
        devices: set[Device] = set()
        for label, spec in self.specs().items():
            if self.models or label == self.baseline:
                training = prepare(table, spec)
                self.check_attributes(list(training.design.inputs.nudges))
                devices.add(training.device)
        return devices

    def _default_models(self) -> dict[str, dict[str, Any]]:
        """Return the `model` sections of the ladder and of the parametric baselines."""
        random = _random_coefficients(self.spec.model)
        models: dict[str, dict[str, Any]] = {
            "mnl": {"family": "mnl"},
            "tastenet": {"family": "tastenet", "random": random},
            "mdn_logit": {"family": "mdn_logit", "random": random},
            "mnl + residual": {"family": "neural_net", "personal": False},
            "tastenet + residual": {"family": "tastenet", "residual": True, "random": random},
            "hybrid": {"family": "hybrid", "random": random},
        }
        if self.spec.characteristics:
            models["shifted mnl"] = self._with_shifts(MnlOptions(family="mnl"))

        mixed_logit = self.spec.model
        if not isinstance(mixed_logit, MixedLogitOptions):
            mixed_logit = MixedLogitOptions.read({"family": "mixed_logit", "random": random})
        models["mixed_logit"] = self._with_shifts(mixed_logit)
        return models

    def _with_shifts(self, options: AnyOptions) -> dict[str, Any]:
        """Give a parametric model means that are linear in the characteristics, unless it says otherwise."""
        section = options.model_dump()
        if isinstance(options, MnlOptions) and options.shifted is None and self.spec.characteristics:
            random = _random_coefficients(options) or _random_coefficients(self.spec.model)
            section["shifted"] = True if random is None else random  # True shifts them all.
        return section


def _random_coefficients(options: AnyOptions) -> list[str] | None:
    """Return the coefficients that a `model` section names as random, or None if it names none."""
    random = getattr(options, "random", None)
    return list(random) if random else None
