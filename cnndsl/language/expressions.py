"""Evaluates expressions. Nothing here hands the user's text to Python."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cnndsl import limits
from cnndsl.errors import did_you_mean, listed
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Span, mistake
from cnndsl.language.values import BareWord, Value, show

_SIDES = {"d": -4, "h": -3, "w": -2, "l": -2, "c": -1}
CONSTANTS = {"true": True, "false": False, "none": None}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": lambda a, b: _whole_if(math.pow(a, b), type(a) is type(b) is int and b >= 0),
}
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
FUNCTIONS: dict[str, tuple[Callable[..., Any], str]] = {
    "range": (range, "range(stop) or range(start, stop, step), with whole numbers"),
    "min": (min, "min(a, b, …)"),
    "max": (max, "max(a, b, …)"),
    "abs": (abs, "abs(x)"),
    "round": (lambda x: round(x), "round(x)"),
    "floor": (math.floor, "floor(x)"),
    "ceil": (math.ceil, "ceil(x)"),
}


@dataclass
class Budget:
    """Counts the work of expanding one program, so that no text can run for long."""

    steps: int = 0

    def spend(self, steps: int, span: Span) -> None:
        self.steps += steps
        if self.steps > limits.EXPANSION_STEPS:
            message = f"expanding takes more than the limit of {limits.EXPANSION_STEPS:,} steps"
            raise mistake("limit", message, span, "look for a loop or a recursion that runs away")


@dataclass(slots=True)
class Evaluator:
    """Evaluates in one place. `shape_of` gives the shape that `in.c`, `here.c` or `@a.c` reads."""

    names: Mapping[str, Value]
    shape_of: Callable[[syntax.Side], tuple[int, ...]]
    budget: Budget

    def value(self, node: syntax.Expression, depth: int = 0) -> Value:
        self.budget.spend(1, node.span)
        _check_depth(depth := depth + 1, node.span)
        match node:
            case syntax.Literal():
                return self._weigh(node.value, node.span)
            case syntax.Name():
                return self._weigh(self._look_up(node), node.span)
            case syntax.Side():
                return self._side(node)
            case syntax.Sequence():
                return tuple(self.value(item, depth) for item in node.items)
            case syntax.Function():
                return self._call(node, depth)
            case syntax.Unary(operator="not"):
                return not self.truth(node.operand, depth)
            case syntax.Unary():
                number = self.number(node.operand, depth)
                return -number if node.operator == "-" else number
            case syntax.Choice():
                chosen = (value for condition, value in node.arms if self.truth(condition, depth))
                return self.value(next(chosen, node.otherwise), depth)
            case syntax.Operation(operators=("and" | "or" as joint, *_)):
                truths = (self.truth(operand, depth) for operand in node.operands)
                return all(truths) if joint == "and" else any(truths)
            case _:
                compares = node.operators[0] not in _ARITHMETIC
                return self._compare(node, depth) if compares else self._calculate(node, depth)

    def number(self, node: syntax.Expression, depth: int = 0) -> int | float:
        return _as_number(self.value(node, depth), node.span)

    def truth(self, node: syntax.Expression, depth: int = 0) -> bool:
        return bool(_as_number(self.value(node, depth), node.span, "true or false"))

    def items(self, node: syntax.Expression) -> tuple[Value, ...]:
        value = self.value(node)
        if isinstance(value, tuple):
            return value
        if isinstance(value, BareWord):
            raise value.unknown()
        help = f"write `range({show(value)})` to count, or a list such as `[16, 32]`"
        raise mistake("bad-value", f"expected a list, found `{show(value)}`", node.span, help)

    def count(self, node: syntax.Expression) -> int:
        number = self.number(node)
        if number < 0 or number != int(number):
            message = "a count must be a whole number, 0 or more"
            raise mistake("bad-value", message, node.span, detail=f"this is {show(number)}")
        return int(_check_size(int(number), node.span))

    def _side(self, node: syntax.Side) -> int:
        if node.side not in _SIDES:
            of = node.span.text.rpartition(".")[0]
            help = f"a shape has `{of}.h`, `{of}.w` and `{of}.c`; a volume `.d`, a signal `.l`"
            if isinstance(node.of, tuple):
                help += "; to read a stage's output, put `|` before the `@`"
            raise mistake("unknown-name", f"there is no size `{node.span.text}`", node.span, help)
        return side_of(self.shape_of(node), node.side)

    def _look_up(self, name: syntax.Name) -> Value:
        for spelling in (name.text, name.text.lower()):
            if spelling in self.names:
                return self.names[spelling]
        return CONSTANTS.get(name.text.lower(), BareWord(name.text, name.span, self.names))

    def _weigh(self, value: Value, span: Span) -> Value:
        """Charge a list for its whole size, since `let a = [a, a]` doubles it in one step."""
        level, depth = [value], 0
        while lists := [each for each in level if isinstance(each, tuple)]:
            self.budget.spend(sum(map(len, lists)), span)
            _check_depth(depth := depth + 1, span)
            level = [item for each in lists for item in each]
        return value

    def _calculate(self, node: syntax.Operation, depth: int) -> int | float:
        result = self.number(node.operands[0], depth)
        for symbol, operand in zip(node.operators, node.operands[1:], strict=True):
            left, right = result, self.number(operand, depth)
            try:
                result = _ARITHMETIC[symbol](left, right)
            except (ZeroDivisionError, ValueError):
                message = f"{show(left)} {symbol} {show(right)} has no value"
                raise mistake("bad-value", message, node.span) from None
            except OverflowError:
                result = math.inf
            _check_size(result, node.span)
        return result

    def _compare(self, node: syntax.Operation, depth: int) -> bool:
        values = [self.value(operand, depth) for operand in node.operands]
        for index, symbol in enumerate(node.operators):
            pair = values[index : index + 2]
            if symbol in _ORDER:
                spans = (operand.span for operand in node.operands[index : index + 2])
                holds = _ORDER[symbol](*map(_as_number, pair, spans))
            else:
                _check_comparable(*pair)
                holds = (pair[0] == pair[1]) == (symbol == "==")
            if not holds:
                return False
        return True

    def _call(self, node: syntax.Function, depth: int) -> Value:
        name = node.name.text.lower()
        if name not in FUNCTIONS:
            help = did_you_mean(name, FUNCTIONS) or f"there are {listed(FUNCTIONS)}"
            help = "write `floor(…)` or `round(…)`" if name == "int" else help
            help = "put a space before `(`" if node.name.text in self.names else help
            raise mistake("unknown-name", f"there is no function `{name}`", node.name.span, help)
        function, form = FUNCTIONS[name]
        try:
            result = function(*[self.number(argument, depth) for argument in node.arguments])
        except (TypeError, ValueError):
            message = f"`{name}` cannot take these arguments"
            raise mistake("bad-value", message, node.span, f"write {form}") from None
        if isinstance(result, range):
            self.budget.spend(len(result), node.span)
            return tuple(result)
        return _check_size(result, node.span)


def side_of(shape: tuple[int, ...], side: str) -> int:
    """A signal counts as an image of one row, and a vector as one of one pixel."""
    return (1, 1, 1, *shape)[_SIDES[side]]


def _as_number(value: Value, span: Span, wanted: str = "a number") -> int | float:
    if isinstance(value, int | float):
        return value
    if isinstance(value, BareWord):
        raise value.unknown()
    raise mistake("bad-value", f"expected {wanted}, found `{show(value)}`", span)


def _check_comparable(left: Value, right: Value) -> None:
    """A misspelt name compared with a number would be silently unequal."""
    for word, other in ((left, right), (right, left)):
        stands_for_a_size = word in ("same", "valid", "global")
        if isinstance(word, BareWord) and isinstance(other, int | float) and not stands_for_a_size:
            raise word.unknown()


def _check_size(number: int | float, span: Span) -> int | float:
    if abs(number) > limits.NUMBER if isinstance(number, int) else not math.isfinite(number):
        raise mistake("limit", f"the result is past the limit of {limits.NUMBER:,}", span)
    return number


def _check_depth(depth: int, span: Span) -> None:
    if depth > limits.NESTING:
        raise mistake("limit", f"this is nested deeper than the limit of {limits.NESTING}", span)


def _whole_if(number: float, whole: bool) -> int | float:
    return round(number) if whole else number
