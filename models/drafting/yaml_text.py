"""Write YAML a line at a time, so that comments can stand between the lines."""

import json
import re
from typing import Any

_NEEDS_NO_QUOTES = re.compile(r"(?!(true|false|null)$)[a-z_][a-z0-9_]*", re.IGNORECASE)


def entries(mapping: dict[str, Any], indent: int = 0) -> list[str]:
    """Write one `key: value` line for each entry."""
    margin = " " * indent
    return [f"{margin}{inline(key)}: {inline(value)}" for key, value in mapping.items()]


def inline(value: Any) -> str:
    """Write a value on one line. JSON's scalars are YAML's too."""
    if isinstance(value, dict):
        return "{" + ", ".join(entries(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def printable(text: str) -> str:
    """Put a space for anything that could end a comment, such as a line break in a column's name."""
    return "".join(character if character.isprintable() else " " for character in text)
