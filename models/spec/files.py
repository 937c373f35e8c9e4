"""A spec from a JSON or YAML file. A key that appears twice is refused: the second would silently replace the first."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ..errors import InputError

SpecSource = Any  # a `Spec`, a dictionary, or the path of a file


def read_spec(source: SpecSource) -> Any:
    """A file's content as a dictionary. Anything else is returned as it is."""
    if not isinstance(source, str | Path):
        return source
    path = Path(source)
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() != ".json":
            text = json.dumps(YAML(typ="safe", pure=True).load(text), default=str)  # keys such as 1 become text
        written = json.loads(text, object_pairs_hook=_without_repeats)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        hint = " Write * in quotes." if "alias" in f"{error.context} {error.problem}" else ""
        raise InputError("unreadable_spec", f"{path}, line {mark.line + 1}: {error.problem}.{hint}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError("unreadable_spec", f"{path} is not a spec in UTF-8 JSON or YAML: {error}.") from None
    if not isinstance(written, dict):
        raise InputError("unreadable_spec", f"{path} is not a spec: it has no sections such as 'data' and 'utilities'.")
    return written


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key '{key}' appears twice in one section")
    return dict(pairs)
