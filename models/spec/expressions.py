"""The expression language: parsed with `ast` against a whitelist, evaluated on NumPy or torch arrays.

Every value is a float64 array. A condition is 1 or 0, or NaN where an operand is unknown.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from pydantic import AfterValidator, BeforeValidator

from .. import limits
from ..errors import InputError

Array = Any  # a NumPy array or a torch tensor

_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS = ("log", "exp", "sqrt", "abs")
_EXTREMES = {"min": "minimum", "max": "maximum"}
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`((?:[^`]|``)+)`""")


class ExpressionError(InputError, ValueError):
    """Also a ValueError, so that pydantic adds the field's name."""


class Use(NamedTuple):
    """How an expression reads a name: in arithmetic, in a comparison, as a label, or for emptiness."""

    name: str
    kind: Literal["smooth", "compared", "label", "empty"]


class Category(NamedTuple):
    name: str
    base: str | None


class Scope(Protocol):
    """Where names get their values. `xp` is the array namespace: `numpy` or `torch`."""

    xp: Any

    def number(self, name: str, smooth: bool) -> Array: ...
    def is_label(self, name: str, label: str) -> Array: ...
    def is_empty(self, name: str) -> Array: ...


_Evaluate = Callable[[Scope, str | None], Array]


class Expression:
    """A checked expression. Calling it evaluates it, with `category(x)` read as `x == level`."""

    def __init__(self, text: str, smooth: bool = True) -> None:
        self.text = text
        self.uses: list[Use] = []
        self.category: Category | None = None
        self._quoted: dict[str, str] = {}
        if len(text) > limits.EXPRESSION_CHARACTERS:
            raise self._refusal(f"is an expression of over {limits.EXPRESSION_CHARACTERS:,} characters")
        if "#" in _QUOTED.sub("", text):  # Python would drop the rest as a comment
            raise self._refusal("cannot contain #. Put odd names in `backticks`")
        try:
            tree = ast.parse(" ".join(_QUOTED.sub(self._unquote, text).splitlines()).strip(), mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise self._refusal("is not an expression. Compare with ==, and put odd names in `backticks`") from None
        if _depth(tree) > limits.EXPRESSION_DEPTH:
            raise self._refusal(f"is nested more than {limits.EXPRESSION_DEPTH} deep")
        self.name = self._name(tree) if isinstance(tree, ast.Name) else None
        self.literal = tree.value if isinstance(tree, ast.Constant) and isinstance(tree.value, str) else None
        self._evaluate = _constant(float("nan")) if self.literal is not None else self._compile(tree, smooth)

    def __call__(self, scope: Scope, level: str | None = None) -> Array:
        return self._evaluate(scope, level)

    def _unquote(self, match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        placeholder = f"__quoted_{len(self._quoted)}"
        self._quoted[placeholder] = match[1].replace("``", "`")
        return f" {placeholder} "

    def _name(self, node: ast.Name) -> str:
        return self._quoted.get(node.id, node.id)

    def _use(self, node: ast.expr, kind: Any) -> str:
        if not isinstance(node, ast.Name):
            raise self._refusal(f"needs a column name in place of {ast.unparse(node)}")
        self.uses.append(Use(self._name(node), kind))
        return self._name(node)

    def _refusal(self, reason: str) -> ExpressionError:
        return ExpressionError("invalid_field", f"'{self.text[:200]}' {reason}.")

    def _compile(self, node: ast.expr, smooth: bool) -> _Evaluate:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                return _constant(float(value))
            case ast.Name():
                name = self._use(node, "smooth" if smooth else "compared")
                return lambda scope, _: scope.number(name, smooth)
            case ast.UnaryOp(op=ast.UAdd()):
                return self._compile(node.operand, smooth)
            case ast.UnaryOp(op=ast.USub()):
                return _apply(lambda _, x: -x, self._compile(node.operand, smooth))
            case ast.UnaryOp(op=ast.Not()):
                return _apply(_negation, self._compile(node.operand, False))
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                calculate = _ARITHMETIC[type(node.op)]
                operands = self._compile(node.left, smooth), self._compile(node.right, smooth)
                return _apply(lambda _, x, y: calculate(x, y), *operands)
            case ast.BoolOp():
                join = _every if isinstance(node.op, ast.And) else _either
                return _apply(join, *(self._compile(value, False) for value in node.values))
            case ast.Compare():
                pairs = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
                return _apply(_every, *(self._comparison(left, op, right) for (left, right), op in pairs))
            case ast.Call(func=ast.Name(id=function)):
                return self._call(function, node, smooth)
        raise self._refusal(
            f"cannot contain {ast.unparse(node)[:60]}. Use + - * / **, comparisons, and, or, not, in, "
            "log, exp, sqrt, abs, min and max"
        )

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> _Evaluate:
        if isinstance(op, ast.In | ast.NotIn):
            if not isinstance(right, ast.List | ast.Tuple | ast.Set) or not right.elts:
                raise self._refusal("needs a list after 'in', such as [1, 3]")
            found = _apply(_either, *(self._comparison(left, ast.Eq(), item) for item in right.elts))
            return found if isinstance(op, ast.In) else _apply(_negation, found)
        for column, other in ((left, right), (right, left)):
            if isinstance(other, ast.Constant) and isinstance(other.value, str):
                return self._text_comparison(column, op, other.value)
        if type(op) not in _COMPARISONS:
            raise self._refusal("must compare with ==, !=, <, <=, > or >=")
        compare = _COMPARISONS[type(op)]
        operands = self._compile(left, False), self._compile(right, False)
        return _apply(lambda xp, x, y: flag(xp, compare(x, y), x, y), *operands)

    def _text_comparison(self, column: ast.expr, op: ast.cmpop, label: str) -> _Evaluate:
        if not isinstance(op, ast.Eq | ast.NotEq):
            raise self._refusal("can compare text only with ==, != or in")
        name = self._use(column, "label")

        def equal(scope: Scope, _: str | None) -> Array:
            return scope.is_label(name, label)

        return equal if isinstance(op, ast.Eq) else _apply(_negation, equal)

    def _call(self, function: str, node: ast.Call, smooth: bool) -> _Evaluate:
        match function, node.args, node.keywords:
            case "category", [column], [] | [
                ast.keyword(arg="base", value=ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())))
            ]:
                if self.category:
                    raise self._refusal("may use category() only once")
                name = self._use(column, "label")
                base = str(ast.literal_eval(node.keywords[0].value)) if node.keywords else None
                self.category = Category(name, base)
                return lambda scope, level: scope.is_label(name, str(level))
            case "empty", [column], []:
                name = self._use(column, "empty")
                return lambda scope, _: scope.is_empty(name)
            case _, [argument], [] if function in _FUNCTIONS:
                return _apply(lambda xp, x: getattr(xp, function)(x), self._compile(argument, smooth))
            case _, [_, _, *_], [] if function in _EXTREMES:
                operands = (self._compile(argument, smooth) for argument in node.args)
                return _apply(lambda xp, *values: reduce(getattr(xp, _EXTREMES[function]), values), *operands)
        raise self._refusal(
            f"has an unknown function or wrong arguments in {ast.unparse(node)[:60]}. Use log(x), exp(x), "
            "sqrt(x), abs(x), min(x, y), max(x, y), empty(column) or category(column, base='A')"
        )


def flag(xp: Any, condition: Array, *operands: Array) -> Array:
    """A boolean array as 1 and 0, and NaN wherever one of its operands is."""
    unknown = reduce(operator.or_, map(xp.isnan, operands))
    return xp.where(unknown, _scalar(xp, float("nan")), xp.where(condition, _scalar(xp, 1), _scalar(xp, 0)))


def _negation(xp: Any, value: Array) -> Array:
    return flag(xp, value == 0, value)


def _every(xp: Any, *values: Array) -> Array:
    """True where all are; false where any is false, even if others are unknown."""
    if len(values) == 1:
        return values[0]
    refuted = reduce(operator.or_, (value == 0 for value in values))
    return xp.where(refuted, _scalar(xp, 0), flag(xp, values[0] != 0, *values))


def _either(xp: Any, *values: Array) -> Array:
    return _negation(xp, _every(xp, *(_negation(xp, value) for value in values)))


def _scalar(xp: Any, value: float) -> Array:
    return xp.asarray(value, dtype=xp.float64)


def _constant(value: float) -> _Evaluate:
    return lambda scope, _: _scalar(scope.xp, value)


def _apply(function: Callable[..., Array], *operands: _Evaluate) -> _Evaluate:
    return lambda scope, level: function(scope.xp, *(operand(scope, level) for operand in operands))


def _depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level:
        depth, level = depth + 1, [child for node in level for child in ast.iter_child_nodes(node)]
    return depth


@lru_cache(maxsize=4096)
def parse(text: str, smooth: bool = True) -> Expression:
    """Parse `text`. With `smooth` off it stands inside a comparison, where derivatives do not reach."""
    return Expression(text, smooth)


def quote(name: str) -> str:
    """The expression that reads one column."""
    return f"`{name.replace('`', '``')}`"


def uses_through(text: str, variables: dict[str, str]) -> Iterator[Use]:
    """Every use of a name in `text`, and in the variables that it reads as numbers."""
    pending, seen = list(reversed(parse(text).uses)), set()
    while pending:
        use = pending.pop()
        if use not in seen:
            seen.add(use)
            yield use
            if use.name in variables and use.kind in ("smooth", "compared"):
                pending += reversed(parse(variables[use.name], use.kind == "smooth").uses)


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _checked_term(text: str) -> str:
    parse(text)
    return text


def _checked_formula(text: str) -> str:
    if parse(_checked_term(text)).category:
        raise ValueError("category() belongs in a utility.")
    return text


Term = Annotated[str, BeforeValidator(_as_text), AfterValidator(_checked_term)]
Formula = Annotated[str, BeforeValidator(_as_text), AfterValidator(_checked_formula)]
