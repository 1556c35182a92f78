"""Finds how a value follows from a class's arguments, by trying simple forms on all its calls."""

from collections.abc import Iterator, Mapping
from itertools import chain, combinations, permutations
from operator import and_, or_
from typing import Any, NamedTuple

from cnndsl_plugins.torch_source.templates import Function, literal
from cnndsl_plugins.torch_source.unit import Unit

Column = Mapping[Unit, Any]  # a value for each call
_MOST_ARGUMENTS, _MOST_TESTS = 12, 24  # that are tried in pairs
_FEWEST_CHANNELS = 8  # smaller numbers are often equal by chance


class Formula(NamedTuple):
    form: str  # with `{}` for each argument that it reads
    arguments: tuple[str, ...] = ()

    def written(self, prefix: str = "") -> str:
        if not self.arguments:
            return self.form
        return self.form.format(*(prefix + name for name in self.arguments))


def is_constant(column: Column) -> bool:
    return len(set(map(literal, column.values()))) == 1


def formula_for(
    name: str, wanted: Column, arguments: Mapping[str, Column], mentioned: set[str]
) -> Formula | None:
    """Of arguments that fit alike, one that the stage's own text has `mentioned` is likelier."""
    goal = list(wanted.values())
    known = {
        each: [column[unit] for unit in wanted]
        for each, column in arguments.items()
        if wanted.keys() <= column.keys()
    }
    constant = is_constant(wanted)
    channels = name if name == "in_channels" else ""
    is_large = type(goal[0]) is int and goal[0] >= _FEWEST_CHANNELS
    for each in sorted(known, key=lambda it: (it not in {*mentioned, channels}, it != name)):
        telling = not constant or is_large or (each == name and each in mentioned)
        if telling and list(map(literal, known[each])) == list(map(literal, goal)):
            return Formula("{}", (each,))
    if constant:
        return Formula(literal(goal[0]))
    if isinstance(goal[0], Function) and len(others := set(goal) - {goal[0]}) == 1:
        test = condition_for({unit: it == goal[0] for unit, it in wanted.items()}, arguments)
        if test and test.form == "not {}":
            return test._replace(form=f"{others.pop()} if {{}} else {goal[0]}")
        return test and test._replace(form=f"{goal[0]} if {test.form} else {others.pop()}")
    whole = {each: it for each, it in known.items() if all(type(n) is int for n in it)}
    if not all(type(each) is int for each in goal):
        return None
    return next((found for found, values in _guesses(goal, whole) if values == goal), None)


def _guesses(
    goal: list[int], known: Mapping[str, list[int]]
) -> Iterator[tuple[Formula, list[int]]]:
    """The simplest come first. A form is tried only on more values than it has free numbers."""
    for (p, xs), (q, ys) in combinations(list(known.items())[:_MOST_ARGUMENTS], 2):
        yield Formula("{} * {}", (p, q)), [x * y for x, y in zip(xs, ys, strict=True)]
        yield Formula("{} + {}", (p, q)), [x + y for x, y in zip(xs, ys, strict=True)]
    top = goal.index(max(goal))
    for p, xs in known.items():
        if xs[top] and (factor := goal[top] // xs[top]):
            yield Formula(f"{factor} * {{}}", (p,)), [factor * x for x in xs]
        for divisor in (2, goal[top] and xs[top] // goal[top]):
            if divisor:
                yield Formula(f"{{}} // {divisor}", (p,)), [x // divisor for x in xs]
    for p, xs in known.items():
        yield Formula(f"{{}} + {goal[0] - xs[0]}", (p,)), [x + goal[0] - xs[0] for x in xs]
    if len(set(goal)) < 3:
        return
    for (p, xs), (q, ys) in permutations(list(known.items())[:_MOST_ARGUMENTS], 2):
        if all(ys):
            yield Formula("{} // {}", (p, q)), [x // y for x, y in zip(xs, ys, strict=True)]
    low = goal.index(min(goal))
    for p, xs in known.items():
        forms = {"{}": xs} | ({"2 ** {}": [2**x for x in xs]} if set(xs) <= set(range(32)) else {})
        for form, terms in forms.items():
            if terms[top] != terms[low]:
                slope = (goal[top] - goal[low]) // (terms[top] - terms[low])
                offset = goal[top] - slope * terms[top]
                found = Formula(f"{slope} * {form} + {offset}", (p,))
                yield found, [slope * each + offset for each in terms]


def condition_for(wanted: Column, arguments: Mapping[str, Column]) -> Formula | None:
    """A test that is true for just the calls whose value is."""
    known = {
        p: [it[unit] for unit in wanted]
        for p, it in arguments.items()
        if wanted.keys() <= it.keys()
    }
    goal = list(wanted.values())
    tests = list(_tests(goal, known))
    pairs = (
        (Formula(f"{a.form} {word} {b.form}", a.arguments + b.arguments), list(map(join, xs, ys)))
        for (a, xs), (b, ys) in combinations(tests[:_MOST_TESTS], 2)
        for word, join in (("and", and_), ("or", or_))
    )
    return next((found for found, values in chain(tests, pairs) if values == goal), None)


def _tests(
    goal: list[bool], known: Mapping[str, list[Any]]
) -> Iterator[tuple[Formula, list[bool]]]:
    yes, no = goal.index(True), goal.index(False)
    whole = {p: xs for p, xs in known.items() if all(type(x) is int for x in xs)}
    for p, xs in known.items():
        if all(type(x) is bool for x in xs):
            yield Formula("{}", (p,)), xs
            yield Formula("not {}", (p,)), [not x for x in xs]
    for p, xs in whole.items():
        if min(xs) <= 1:
            yield Formula(f"{{}} > {min(xs)}", (p,)), [x > min(xs) for x in xs]
            yield Formula(f"{{}} == {min(xs)}", (p,)), [x == min(xs) for x in xs]
    for p, xs in whole.items():
        if (channels := whole.get("in_channels")) and p != "in_channels":
            for sign, equal in (("!=", no), ("==", yes)):
                for factor in {1, xs[equal] and channels[equal] // xs[equal]} - {0}:
                    same = [a == factor * x for a, x in zip(channels, xs, strict=True)]
                    found = Formula(f"{{}} {sign} {factor} * {{}}", ("in_channels", p))
                    yield found, [each == (sign == "==") for each in same]
    for p, xs in known.items():
        for sign, value in (("==", xs[yes]), ("!=", xs[no])):
            if p != "in_channels":
                text = literal(value).replace("{", "{{").replace("}", "}}")
                form = (
                    f"{{}} {sign if value is not None else 'is' + ' not' * (sign == '!=')} {text}"
                )
                yield Formula(form, (p,)), [(x == value) == (sign == "==") for x in xs]
