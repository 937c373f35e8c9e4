"""The link that a spec asks for."""

from ..spec.spec import Spec
from .base import Link
from .logit import Logit


def link_for(spec: Spec) -> Link:
    """Return the logit, which is the only link that a spec can describe."""
    return Logit()
