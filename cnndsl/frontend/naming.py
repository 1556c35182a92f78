"""The names of stages, which weights are stored under, and the labels that `@name` reads."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from cnndsl.errors import did_you_mean, listed
from cnndsl.language import syntax
from cnndsl.language.diagnostics import mistake
from cnndsl.language.modules import defined_twice


def labels_in(statements: tuple[syntax.Statement, ...]) -> list[syntax.Name]:
    """The labels of one block, or of a file outside its blocks."""
    steps = syntax.walk(statements, into_blocks=False)
    return [each.label for each in steps if isinstance(each, syntax.Step) and each.label]


def label_names(statements: tuple[syntax.Statement, ...]) -> frozenset[str]:
    return frozenset(label.text for label in labels_in(statements))


def value_names(owner: syntax.File | syntax.Block) -> dict[str, None]:
    """What may hold a value in one block, or in a file outside its blocks."""
    names = [each.name for each in owner.parameters] if isinstance(owner, syntax.Block) else []
    body = owner.body if isinstance(owner, syntax.Block) else owner
    for each in syntax.walk(body.statements, into_blocks=False):
        if isinstance(each, syntax.Let | syntax.For):
            names += each.targets if isinstance(each, syntax.For) else [each.name]
    return dict.fromkeys(name.text for name in names)


class Named(NamedTuple):
    """What a label or a stage's name stands for."""

    name: syntax.Name  # where it is written
    node: str
    inside: "Namespace | None" = None  # of a block call or a network


@dataclass
class Namespace:
    """One call of a block, or the top level. Loops and branches share the one around them."""

    prefix: str
    declared: frozenset[str]  # every label in the block, reached or not
    taken: set[str]  # every full name in the network
    top: "Namespace | None" = None
    owner_prefix: str = ""  # stands for `prefix` in the names of weights
    labels: dict[str, Named] = field(default_factory=dict)
    stages: dict[str, Named] = field(default_factory=dict)  # by their names, less `prefix`
    _kinds: Counter[str] = field(default_factory=Counter)
    _passes: Counter[str] = field(default_factory=Counter)

    def inner(self, name: str, declared: frozenset[str], shared: str | None) -> "Namespace":
        """For the block call `name`. `shared` names its weights, if all calls share them."""
        owner = shared or self.owner(name)
        return Namespace(f"{name}.", declared, self.taken, self.top or self, f"{owner}.")

    def shared_name(self, block: str) -> str:
        """Each `network` stage has its own weights, those of its shared blocks too."""
        return (self.top or self).owner_prefix + block

    def owner(self, name: str) -> str:
        """What the weights of the stage `name` are named after."""
        return self.owner_prefix + name.removeprefix(self.prefix)

    def name(self, kind: str, label: syntax.Name | None) -> str:
        """The label, else the kind and count. A labelled stage counts too, so it renames none."""
        self._kinds[kind] += 1
        if label is None:
            return self._numbered(kind + "_" * kind[-1].isdigit(), self._kinds, kind)
        self._check_unique(label)
        self._passes[label.text] += 1
        if self._passes[label.text] > 1:
            return self._numbered(f"{label.text}_", self._passes, label.text)
        name = self.prefix + label.text
        if not label.text or name in self.taken:
            message = f'another stage is already named "{name}"' if label.text else "an empty label"
            raise mistake("defined-twice", message, label.span, "choose another label")
        self.taken.add(name)
        return name

    def remember(self, label: syntax.Name, node: str, inside: "Namespace | None" = None) -> None:
        self._check_unique(label)
        self.labels[label.text] = Named(label, node, inside)

    def follow(self, path: tuple[syntax.Name, ...]) -> list[Named]:
        """What each name of `@label.stage.stage` stands for."""
        found = [self._recall(path[0])]
        for before, name in pairwise(path):
            if (inside := found[-1].inside) is None:
                message = f"`{before.text}` has no stages inside it"
                help = f"write `@{path[0].span.to(before.span).text}` for its output"
                raise mistake("unknown-label", message, name.span, help)
            if not (named := inside.labels.get(name.text) or inside.stages.get(name.text)):
                known = list(inside.labels | inside.stages)
                meant = did_you_mean(name.text, known)
                help = f"its stages end with {listed(known[-8:])}" if known else "it has none"
                message = f"`{before.text}` has no stage `{name.text}`"
                notes = (f"its last stage is `{known[-1]}`",) if meant else ()
                raise mistake("unknown-label", message, name.span, meant or help, notes=notes)
            found.append(named)
        return found

    def _recall(self, name: syntax.Name) -> Named:
        """The latest stage with this label: in this block, else at the top level."""
        home = self if name.text in self.declared else self.top or self
        if name.text in home.labels:
            return home.labels[name.text]
        if name.text in home.declared:
            message = f"`@{name.text}` is read before any stage has that label"
            raise mistake("unknown-label", message, name.span, "a label can only be read later on")
        if name.text == "input":
            help = f"an input with a label goes by it, as in `@{next(iter(home.labels), 'NAME')}`"
            raise mistake("unknown-label", "no stage has the label `input`", name.span, help)
        meant = did_you_mean(name.text, {*self.labels, *home.labels}, "@")
        help = meant or f"put `as {name.span.text}` after a stage"
        notes = ("a label inside a block is read only in that block",)
        message = f"no stage has the label `{name.text}`"
        raise mistake("unknown-label", message, name.span, help, notes=() if meant else notes)

    def _check_unique(self, label: syntax.Name) -> None:
        # A loop reaches the same label again, which is no mistake.
        first = self.labels[label.text].name if label.text in self.labels else label
        if first is not label:
            raise defined_twice("label", label, first)

    def _numbered(self, stem: str, counts: Counter[str], key: str) -> str:
        while True:
            local = f"{stem}{counts[key]}"
            if local not in self.declared and self.prefix + local not in self.taken:
                self.taken.add(self.prefix + local)
                return self.prefix + local
            counts[key] += 1
