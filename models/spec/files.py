"""Read a spec from a JSON or YAML file."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ..errors import InputError

SpecSource = Any  # A `Spec`, a dictionary, or the path of a file.


def read_spec(source: SpecSource) -> Any:
    """Return a file's content as a dictionary. Anything else is returned as it is."""
    if not isinstance(source, str | Path):
        return source
    path = Path(source)
    try:
        written = _load(path)
    except MarkedYAMLError as error:
        raise InputError("unreadable_spec", _yaml_mistake(path, error)) from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError("unreadable_spec", f"{path} is not a spec in UTF-8 JSON or YAML: {error}.") from None
    if not isinstance(written, dict):
        raise InputError("unreadable_spec", f"{path} is not a spec: it has no sections such as 'data' and 'utilities'.")
    return written


def _load(path: Path) -> Any:
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() != ".json":
        document = YAML(typ="safe", pure=True).load(text)
        text = json.dumps(document, default=str)  # Passing through JSON turns keys such as 1 into text.
    return json.loads(text, object_pairs_hook=_without_repeats)


def _yaml_mistake(path: Path, error: MarkedYAMLError) -> str:
    mark = error.problem_mark or error.context_mark
    detail = f"{path}, line {mark.line + 1}: {error.problem}."
    if "alias" in f"{error.context} {error.problem}":  # To YAML, a bare * begins an alias.
        return f"{detail} Write * in quotes."
    return detail


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a key that appears twice, since the second would silently replace the first."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key '{key}' appears twice in one section")
    return dict(pairs)
