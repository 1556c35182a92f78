"""The syntax tree. Every node has the span of the text that it came from.

Chains such as `a + b + c` and `else if` are flat, so the tree is only as deep as the brackets.
"""

from __future__ import annotations

import typing
from collections.abc import Iterator
from typing import NamedTuple

from cnndsl.language.diagnostics import Source, Span


class Name(NamedTuple):
    """A word: a layer, block, argument or label, or in an expression a value's name."""

    span: Span
    text: str


class Literal(NamedTuple):
    """A number, a string, or a size such as `5x5`, whose value is the tuple (5, 5)."""

    span: Span
    value: int | float | str | tuple[int, ...]


class Side(NamedTuple):
    """One size of a shape: `in.c`, `here.c` or `@label.c`."""

    span: Span
    of: str | tuple[Name, ...]  # "in", "here", or a label and the stages inside it
    side: str


class Sequence(NamedTuple):
    """`[a, b]` or `(a, b)`."""

    span: Span
    items: tuple[Expression, ...]


class Function(NamedTuple):
    span: Span
    name: Name
    arguments: tuple[Expression, ...]


class Unary(NamedTuple):
    span: Span
    operator: str
    operand: Expression


class Operation(NamedTuple):
    """Operands joined by operators of one precedence."""

    span: Span
    operands: tuple[Expression, ...]
    operators: tuple[str, ...]


class Choice(NamedTuple):
    """`value if condition else …`, as (condition, value) pairs."""

    span: Span
    arms: tuple[tuple[Expression, Expression], ...]
    otherwise: Expression


Expression = Name | Literal | Side | Sequence | Function | Unary | Operation | Choice


class Argument(NamedTuple):
    span: Span
    name: Name | None
    value: Expression


class Parameter(NamedTuple):
    span: Span
    name: Name
    default: Expression | None


class Body(NamedTuple):
    """Statements in a chain: the inside of braces, or one branch."""

    span: Span
    statements: tuple[Statement, ...]


class Stage(NamedTuple):
    """A call of a layer or block. `head` is the span of its name and arguments alone."""

    span: Span
    head: Span
    name: Name
    arguments: tuple[Argument, ...]
    branches: tuple[Body, ...] | None
    label: Name | None


class Reference(NamedTuple):
    """`@name`, or `@name.stage` for a stage inside the block call or network with that label."""

    span: Span
    path: tuple[Name, ...]
    label: Name | None


class Repeat(NamedTuple):
    span: Span
    times: Expression
    body: Body
    label: Name | None


class For(NamedTuple):
    """`for` chains its passes, and `each` makes a branch of each."""

    span: Span
    kind: typing.Literal["for", "each"]
    targets: tuple[Name, ...]
    items: Expression
    body: Body
    label: Name | None

    @property
    def keyword(self) -> Span:
        span = self.span
        return span._replace(end_line=span.line, end_column=span.column + len(self.kind))


class If(NamedTuple):
    """`if` and each `else if` as (condition, body) pairs, then the `else`."""

    span: Span
    arms: tuple[tuple[Expression, Body], ...]
    otherwise: Body | None
    label: Name | None


class Let(NamedTuple):
    span: Span
    name: Name
    value: Expression


class Block(NamedTuple):
    span: Span
    name: Name
    parameters: tuple[Parameter, ...]
    body: Body
    shared: bool  # whether all its calls use one set of weights


class Use(NamedTuple):
    span: Span
    path: str


Step = Stage | Reference | Repeat | For | If
Statement = Step | Let | Block | Use


class Comment(NamedTuple):
    span: Span
    text: str


class File(NamedTuple):
    source: Source
    statements: tuple[Statement, ...]
    comments: tuple[Comment, ...]


def bodies(statement: Statement) -> tuple[Body, ...]:
    """The chains directly inside a statement."""
    match statement:
        case Stage():
            return statement.branches or ()
        case Repeat() | For() | Block():
            return (statement.body,)
        case If():
            otherwise = (statement.otherwise,) if statement.otherwise else ()
            return (*(body for _, body in statement.arms), *otherwise)
    return ()


def walk(statements: tuple[Statement, ...], *, into_blocks: bool = True) -> Iterator[Statement]:
    """Every statement, at any depth, in the order written."""
    pending = list(reversed(statements))
    while pending:
        statement = pending.pop()
        yield statement
        if into_blocks or not isinstance(statement, Block):
            for body in reversed(bodies(statement)):
                pending.extend(reversed(body.statements))


def parts(node: object) -> Iterator[object]:
    """Every node in a piece of the tree, expressions included, but not the names of arguments."""
    pending = [node]
    while pending:
        yield (each := pending.pop())
        if isinstance(each, Argument):
            pending.append(each.value)
        elif isinstance(each, tuple) and not isinstance(each, Span | Name | Side):
            pending += each


def lone_loop(branch: Body) -> For | None:
    """The `for` or `each` that is all of a branch."""
    match branch.statements:
        case [For() as loop]:
            return loop
    return None


def let_names(file: File) -> list[str]:
    """The names that the top level defines."""
    return list(dict.fromkeys(it.name.text for it in file.statements if isinstance(it, Let)))
