"""The models that a comparison fits, all on one split."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from .. import limits
from ..queries.parts.focus import Focus
from ..spec.estimation import Device
from ..spec.options import AnyOptions
from ..spec.options.parametric import MixedLogitOptions, MnlOptions
from ..spec.spec import Spec
from ..training.prepare import prepare

# (heterogeneity added so far, with the residual networks) to the model's label
LADDER = {
    ("none", False): "mnl",
    ("systematic", False): "tastenet",
    ("random", False): "mdn_logit",
    ("none", True): "mnl + residual",
    ("systematic", True): "tastenet + residual",
    ("random", True): "hybrid",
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
        """MAPL assumes least, so the others' conclusions are set beside its."""
        return next((label for label, options in self.models.items() if options.family == "mapl"), "mapl")

    def specs(self) -> dict[str, Spec]:
        models = {label: self._with_shifts(options) for label, options in self.models.items()} or self._default_models()
        models.setdefault(self.baseline, {"family": "mapl"})
        return {
            label: self.spec.varied(model, ["validation", "test"], with_replicates=label == self.baseline)
            for label, model in models.items()
        }

    def prepare(self, table: Any) -> set[Device]:
        """The models that the user wrote must be sound; of the default ones, only the baseline. Gives their devices."""
        devices: set[Device] = set()
        for label, spec in self.specs().items():
            if self.models or label == self.baseline:
                training = prepare(table, spec)
                self.check_attributes(list(training.design.inputs.nudges))
                devices.add(training.device)
        return devices

    def _with_shifts(self, options: Any) -> dict[str, Any]:
        """Parametric baselines get means that are linear in the characteristics, unless they say otherwise."""
        written = options.model_dump()
        if isinstance(options, MnlOptions) and options.shifted is None and self.spec.characteristics:
            written["shifted"] = list(getattr(options, "random", None) or self._varying() or []) or True
        return written

    def _varying(self) -> list[str] | None:
        random = getattr(self.spec.model, "random", None)
        return list(random) if random else None

    def _default_models(self) -> dict[str, dict[str, Any]]:
        own, random = self.spec.model, {"random": self._varying()}
        mixed = (
            own if isinstance(own, MixedLogitOptions) else MixedLogitOptions.read({"family": "mixed_logit"} | random)
        )
        ladder = [
            {"family": "mnl"},
            {"family": "tastenet"} | random,
            {"family": "mdn_logit"} | random,
            {"family": "neural_net", "personal": False},
            {"family": "tastenet", "residual": True} | random,
            {"family": "hybrid"} | random,
        ]
        shifted = {"shifted mnl": self._with_shifts(MnlOptions(family="mnl"))} if self.spec.characteristics else {}
        return dict(zip(LADDER.values(), ladder, strict=True)) | shifted | {"mixed_logit": self._with_shifts(mixed)}
