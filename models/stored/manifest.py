"""Everything stored about a model beside its ONNX graph."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from ..data.inputs import Inputs
from ..errors import Problem, TastemixError
from ..spec.spec import Spec
from .noise import NoiseKind

FORMAT_VERSION = 2
_READABLE_VERSIONS = (1, 2)


class Record(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Notice(Record):
    code: str
    detail: str

    @classmethod
    def of(cls, problems: list[Problem]) -> list[Notice]:
        """Make a notice of each distinct problem, in order."""
        return [cls(code=code, detail=detail) for code, detail in dict.fromkeys(problems)]


class Parameter(Record):
    estimate: float
    std_error: float | None = None
    """From the inverse Hessian, or for a neural family from the bootstrap."""
    robust_std_error: float | None = None
    """Sandwich, over the likelihood's independent units: people where tastes are random, else choices."""
    cluster_std_error: float | None = None
    """Sandwich, over clusters or else people. Null where the spec names neither."""
    note: str | None = None
    """Why an error is null, or where it is from."""


class Covariance(Record):
    parameters: list[str]
    classical: list[list[float]]
    robust: list[list[float]]
    cluster: list[list[float]] | None = None


class ZTest(Record):
    z: float
    p_value: float
    """Two-sided, on the safest error that the fit has."""


class NestFinding(Record):
    """A nest's lambda. A test is null where it is fixed or at a bound, or has no error."""

    parent: str | None
    """Null for the root, whose lambda is 1."""
    estimate: float
    against_one: ZTest | None
    against_parent: ZTest | None


class Metrics(Record):
    choices: int
    people: int
    weight: float
    log_likelihood: float
    """Panel: each person's choices jointly."""
    simulation_error: float | None = None
    """The root mean square error of `log_likelihood`. Null where nothing is simulated."""
    marginal_log_likelihood: float
    """Each choice alone, as predicted for a stranger."""
    null_log_likelihood: float
    """With every available alternative equally likely."""
    rho_squared: float
    accuracy: float
    f1: float
    """The plain mean over alternatives."""
    aic: float
    bic: float


class CurvePoint(Record):
    """Loss per choice."""

    step: int
    train: float
    validation: float | None = None


class SimulationError(Record):
    """How far a parametric fit is from one on endless draws: a root mean square, measured on independent draws."""

    log_likelihood: float
    estimates: float
    """In standard errors, for the estimate where it is largest."""
    std_errors: float
    """As a share of them."""


class Diagnostics(Record):
    converged: bool | None = None
    """Null for a neural family, which stops early by design."""
    draws: int | None = None
    distance_to_optimum: float | None = None
    """In standard errors."""
    starts: int = 1
    starts_at_best: int | None = None
    fresh_log_likelihood: float | None = None
    """The training log-likelihood at the estimates, on draws that the fit never saw."""
    simulation_error: SimulationError | None = None
    best_step: int | None = None
    curve: list[CurvePoint] = []


class Sensitivity(Record):
    """How utility responds to one attribute in the training population."""

    typical_slope: float
    """The median of |dV/dx| where x enters."""
    safe_denominator: bool
    """Whether the model guarantees that a ratio to this slope has a mean."""
    usual_range: tuple[float, float]
    """The 5th and 95th percentiles of x."""


class Capabilities(Record):
    """What the graph can do. Analysis asks these, never the family's name."""

    link: str = "logit"
    """How utilities become probabilities. It is only for finding a faster path than the graph's."""
    channels: int = 1
    """Of the graph's `substitutes`: the root, and each nest."""
    leaves: int = 1
    """The most nests that one alternative is in, with the root as one."""
    inconsistency: str | None = None
    """Why the model is not consistent with utility maximisation, if it is not."""
    noise: tuple[NoiseKind, ...]
    """The kind of each row of the graph's `draws`."""
    equal_weights: bool
    """Whether every draw weighs the same."""
    logsum: bool
    separable: bool
    """Whether each utility depends only on its own alternative's attributes."""
    coefficients: list[str]
    """Empty where utility is not linear in coefficients."""
    mixtures: dict[str, str]
    """Coefficient to the distribution of its mixture's components."""
    extrapolates: bool
    """Whether the form of the utility can be trusted outside the training range."""
    free_signs: bool
    """Whether a share with the unexpected sign can be more than the tail of an assumed distribution."""
    no_shape_claim: str | None
    """Why the peaks of a distribution are no finding, if they are not."""
    sensitivities: dict[str, Sensitivity] = {}
    """For each attribute in which utility has a slope."""


class Uncertainty(Record):
    """How the stored replicates of the parameters were made."""

    method: Literal["asymptotic", "bootstrap"]
    replicates: int
    degrees_of_freedom: float


class Calibration(Record):
    """Constants added to the utilities so that predicted shares meet observed ones."""

    targets: dict[str, float]
    before: dict[str, float]
    """The parent's shares on the same population."""
    after: dict[str, float]
    offsets: dict[str, float]
    """Beyond the fitted utilities. `parameters` and `metrics` still describe the fit without them."""
    weight: float
    weighted_by: str | None = None
    dataset: str | None = None
    replicate_offsets: list[list[float]] = []
    """The graph's `offsets` for each replicate, which meets the targets too."""


class Lineage(Record):
    seed: int
    device: str
    libraries: dict[str, str]
    dataset: str | None = None
    job: str | None = None
    parent: str | None = None


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    spec: Spec
    inputs: Inputs
    capabilities: Capabilities
    parameters: dict[str, Parameter]
    covariance: Covariance | None
    uncertainty: Uncertainty | None
    metrics: dict[str, Metrics]
    diagnostics: Diagnostics
    warnings: list[Notice]
    lineage: Lineage
    nests: dict[str, NestFinding] = {}
    calibration: Calibration | None = None

    @classmethod
    def read(cls, stored: dict[str, Any]) -> Manifest:
        """Validate a stored manifest, unless its format is one that this release does not know."""
        version = stored.get("format_version")
        if version not in _READABLE_VERSIONS:
            raise TastemixError(
                "unknown_format",
                f"This model has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade tastemix.",
            )
        return cls.model_validate(stored)
