"""Expressions are parsed with `ast` against a whitelist, and evaluated on NumPy or torch arrays.

Every value is a float64 array. A condition is 1 or 0, or NaN where an operand is unknown.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from pydantic import AfterValidator, BeforeValidator

from .. import limits
from ..errors import InputError
from .conditions import Array, conjunction, disjunction, flag, negation, scalar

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
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`(?P<name>(?:[^`]|``)+)`""")  # Text in quotes, or a name in backticks.
_LARGEST_CONSTANT = 1e300
_SMALLEST_POWER = 1e-3  # Below this, a Box-Cox transform is taken from its series.
_MOST_TEXT_SHOWN = 200  # A refusal shows this many characters of the expression.
_MOST_PART_SHOWN = 60  # And this many of the part at fault.

UseKind = Literal["smooth", "compared", "label", "empty"]


class ExpressionError(InputError, ValueError):
    """Pydantic adds the field's name to a ValueError, so this error is one too."""


class Use(NamedTuple):
    """An expression reads a name in arithmetic (`smooth`), in a comparison, as a label, or for emptiness."""

    name: str
    kind: UseKind


class Category(NamedTuple):
    name: str
    base: str | None


class Scope(Protocol):
    """A scope gives names their values. `xp` is the array namespace: `numpy` or `torch`."""

    xp: Any

    def number(self, name: str, smooth: bool) -> Array: ...
    def is_label(self, name: str, label: str) -> Array: ...
    def is_empty(self, name: str) -> Array: ...


# Each node of a syntax tree is compiled to a function of the scope and of the category's level.
_Evaluate = Callable[[Scope, str | None], Array]


class Expression:
    """An expression is checked and compiled once. Calling it evaluates it, with `category(x)` read as `x == level`."""

    def __init__(self, text: str, smooth: bool = True) -> None:
        self.text = text
        self.uses: list[Use] = []
        self.category: Category | None = None
        self._quoted_names: dict[str, str] = {}  # The name in backticks that each placeholder stands for.
        tree = self._syntax_tree()
        self.name = self._name(tree) if isinstance(tree, ast.Name) else None  # Only for a bare name.
        self.literal = _literal(tree)  # Only for bare text, such as 'car'.
        if self.literal is None:
            self._evaluate = self._compile(tree, smooth)
        else:
            self._evaluate = _constant(math.nan)

    def __call__(self, scope: Scope, level: str | None = None) -> Array:
        return self._evaluate(scope, level)

    def _syntax_tree(self) -> ast.expr:
        if len(self.text) > limits.EXPRESSION_CHARACTERS:
            raise self._refusal(f"is an expression of over {limits.EXPRESSION_CHARACTERS:,} characters")
        if "#" in _QUOTED.sub("", self.text):  # Python would drop the rest as a comment.
            raise self._refusal("cannot contain #. Put odd names in `backticks`")
        python = _QUOTED.sub(self._replace_backticks, self.text)
        line = " ".join(python.splitlines()).strip()
        try:
            tree = ast.parse(line, mode="eval").body
        except SyntaxError, RecursionError, MemoryError:
            raise self._refusal("is not an expression. Compare with ==, and put odd names in `backticks`") from None
        if _depth(tree) > limits.EXPRESSION_DEPTH:
            raise self._refusal(f"is nested more than {limits.EXPRESSION_DEPTH} deep")
        return tree

    def _replace_backticks(self, quoted: re.Match[str]) -> str:
        """Replace a name in backticks with a placeholder that Python can parse. Quoted text stays as it is."""
        if quoted["name"] is None:
            return quoted.group()
        placeholder = f"__quoted_{len(self._quoted_names)}"
        self._quoted_names[placeholder] = quoted["name"].replace("``", "`")
        return f" {placeholder} "

    def _name(self, node: ast.Name) -> str:
        return self._quoted_names.get(node.id, node.id)

    def _record_use(self, node: ast.expr, kind: UseKind) -> str:
        """Add the name at this node to `uses`, and return it."""
        if not isinstance(node, ast.Name):
            raise self._refusal(f"needs a column name in place of {ast.unparse(node)}")
        name = self._name(node)
        self.uses.append(Use(name, kind))
        return name

    def _refusal(self, reason: str) -> ExpressionError:
        return ExpressionError("invalid_field", f"'{self.text[:_MOST_TEXT_SHOWN]}' {reason}.")

    def _compile(self, node: ast.expr, smooth: bool) -> _Evaluate:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < _LARGEST_CONSTANT:
                return _constant(float(value))
            case ast.Name():
                name = self._record_use(node, "smooth" if smooth else "compared")
                return lambda scope, _: scope.number(name, smooth)
            case ast.UnaryOp(op=ast.UAdd()):
                return self._compile(node.operand, smooth)
            case ast.UnaryOp(op=ast.USub()):
                return _apply(lambda _, x: -x, self._compile(node.operand, smooth))
            case ast.UnaryOp(op=ast.Not()):
                return _apply(negation, self._compile(node.operand, smooth=False))
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                calculate = _ARITHMETIC[type(node.op)]
                left = self._compile(node.left, smooth)
                right = self._compile(node.right, smooth)
                return _apply(lambda _, x, y: calculate(x, y), left, right)
            case ast.BoolOp():
                join = conjunction if isinstance(node.op, ast.And) else disjunction
                conditions = [self._compile(value, smooth=False) for value in node.values]
                return _apply(join, *conditions)
            case ast.Compare():  # As in Python, a < b < c means a < b and b < c.
                pairs = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
                conditions = [self._comparison(left, op, right) for (left, right), op in pairs]
                return _apply(conjunction, *conditions)
            case ast.Call(func=ast.Name(id=function)):
                return self._call(function, node, smooth)
        raise self._refusal(
            f"cannot contain {ast.unparse(node)[:_MOST_PART_SHOWN]}. Use + - * / **, comparisons, and, or, not, in, "
            "log, exp, sqrt, abs, min, max and boxcox"
        )

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> _Evaluate:
        if isinstance(op, ast.In):
            return self._membership(left, right)
        if isinstance(op, ast.NotIn):
            return _apply(negation, self._membership(left, right))
        for column, other in ((left, right), (right, left)):
            label = _literal(other)
            if label is not None:
                return self._text_comparison(column, op, label)
        if type(op) not in _COMPARISONS:
            raise self._refusal("must compare with ==, !=, <, <=, > or >=")
        compare = _COMPARISONS[type(op)]
        operands = [self._compile(side, smooth=False) for side in (left, right)]
        return _apply(lambda xp, x, y: flag(xp, compare(x, y), x, y), *operands)

    def _membership(self, value: ast.expr, items: ast.expr) -> _Evaluate:
        if not isinstance(items, ast.List | ast.Tuple | ast.Set) or not items.elts:
            raise self._refusal("needs a list after 'in', such as [1, 3]")
        equalities = [self._comparison(value, ast.Eq(), item) for item in items.elts]
        return _apply(disjunction, *equalities)

    def _text_comparison(self, column: ast.expr, op: ast.cmpop, label: str) -> _Evaluate:
        if not isinstance(op, ast.Eq | ast.NotEq):
            raise self._refusal("can compare text only with ==, != or in")
        name = self._record_use(column, "label")

        def equal(scope: Scope, _: str | None) -> Array:
            return scope.is_label(name, label)

        return equal if isinstance(op, ast.Eq) else _apply(negation, equal)

    def _call(self, function: str, node: ast.Call, smooth: bool) -> _Evaluate:
        match function, node.args, node.keywords:
            case "category", [column], []:
                return self._category(column, base=None)
            case "category", [column], [ast.keyword(arg="base", value=base)] if _is_constant(base):
                return self._category(column, base=str(ast.literal_eval(base)))
            case "empty", [column], []:
                name = self._record_use(column, "empty")
                return lambda scope, _: scope.is_empty(name)
            case "boxcox", [value, power], []:
                return _apply(_box_cox, self._compile(value, smooth), self._compile(power, smooth))
            case _, [argument], [] if function in _FUNCTIONS:
                return _apply(lambda xp, x: getattr(xp, function)(x), self._compile(argument, smooth))
            case _, arguments, [] if function in _EXTREMES and len(arguments) >= 2:
                extreme = _EXTREMES[function]
                operands = [self._compile(argument, smooth) for argument in arguments]
                return _apply(lambda xp, *values: reduce(getattr(xp, extreme), values), *operands)
        raise self._refusal(
            f"has an unknown function or wrong arguments in {ast.unparse(node)[:_MOST_PART_SHOWN]}. Use log(x), "
            "exp(x), sqrt(x), abs(x), min(x, y), max(x, y), boxcox(x, power), "
            "empty(column) or category(column, base='A')"
        )

    def _category(self, column: ast.expr, base: str | None) -> _Evaluate:
        if self.category:
            raise self._refusal("may use category() only once")
        name = self._record_use(column, "label")
        self.category = Category(name, base)
        return lambda scope, level: scope.is_label(name, str(level))


def _box_cox(xp: Any, value: Array, power: Array) -> Array:
    """Return (value ** power - 1) / power. Near a power of 0 that loses its digits, so a series in log(value) serves.

    Each form is given a harmless 1 where the other one counts, since a NaN there would reach the gradient.
    """
    one = scalar(xp, 1)
    is_near_zero = xp.abs(power) < _SMALLEST_POWER
    large_power = xp.where(is_near_zero, one, power)
    log_value = xp.log(xp.where(is_near_zero, value, one))
    exponent = log_value * power
    series = log_value * (one + exponent / 2 * (one + exponent / 3 * (one + exponent / 4)))
    return xp.where(is_near_zero, series, (value**large_power - one) / large_power)


def _literal(node: ast.expr) -> str | None:
    """Return the text that stands in quotes at this node, if any does."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return None


def _is_constant(node: ast.expr) -> bool:
    """Count a negative number too, which Python parses as a minus before a constant."""
    match node:
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
            return True
    return False


def _constant(value: float) -> _Evaluate:
    return lambda scope, _: scalar(scope.xp, value)


def _apply(function: Callable[..., Array], *operands: _Evaluate) -> _Evaluate:
    """Compile a call of `function(xp, *values)` on the values of the operands."""
    return lambda scope, level: function(scope.xp, *(operand(scope, level) for operand in operands))


def _depth(tree: ast.AST) -> int:
    """Count the layers of a tree without recursion, which a deep one would exhaust."""
    depth = 0
    layer = [tree]
    while layer:
        depth += 1
        layer = [child for node in layer for child in ast.iter_child_nodes(node)]
    return depth


@lru_cache(maxsize=4096)
def parse(text: str, smooth: bool = True) -> Expression:
    """Parse `text`. With `smooth` off it stands inside a comparison, where derivatives do not reach."""
    return Expression(text, smooth)


def quote(name: str) -> str:
    """Write the expression that reads one column."""
    return f"`{name.replace('`', '``')}`"


def uses_through(text: str, variables: dict[str, str]) -> Iterator[Use]:
    """Yield each use of a name in `text` once, followed by those in any variable that it reads as a number."""
    stack = list(reversed(parse(text).uses))
    seen: set[Use] = set()
    while stack:
        use = stack.pop()
        if use in seen:
            continue
        seen.add(use)
        yield use
        if use.name in variables and use.kind in ("smooth", "compared"):
            smooth = use.kind == "smooth"
            stack += reversed(parse(variables[use.name], smooth).uses)


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _checked_term(text: str) -> str:
    parse(text)
    return text


def _checked_formula(text: str) -> str:
    if parse(text).category:
        raise ValueError("category() belongs in a utility.")
    return text


# A term stands in a utility. A formula stands anywhere else, and may not use category().
Term = Annotated[str, BeforeValidator(_as_text), AfterValidator(_checked_term)]
Formula = Annotated[str, BeforeValidator(_as_text), AfterValidator(_checked_formula)]
