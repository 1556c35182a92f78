"""Random changes to the structure of a JSON value, for fuzzing the readers."""

from copy import deepcopy

ODD = [
    *(None, True, False, 0, 1, -1, 2, 3, 255, 0.5, -0.5, 1e-45, 1e38, 1e300, 2**31, 10**400),
    *(float("nan"), float("inf"), "", "0", "x", "#", "\0", "\ud800", "..", "x" * 5000),
    *([], [[]], [0], [1, 1], ["a"], [None], [1e9] * 4, {}, {"a": 1}, {"a": "b"}),
]


def places(value):
    """Every (container, key) inside a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    return [place for key in keys for place in [(value, key), *places(value[key])]]


def mutated(value, random, odd=ODD):
    """A copy in which a few parts are dropped, repeated, wrapped, swapped or replaced."""
    value = deepcopy(value)
    for _ in range(random.choice([1, 1, 2, 3])):
        if not (found := places(value)):
            break
        (container, key), (other, at) = random.choice(found), random.choice(found)
        way = random.randrange(8)
        if way == 0:
            del container[key]
        elif way == 1 and isinstance(container, list):
            container.append(deepcopy(container[key]))
        else:
            new = [container[key]] if way == 2 else other[at] if way < 5 else random.choice(odd)
            container[key] = deepcopy(new)
    return value
