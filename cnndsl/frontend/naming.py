"""The names of stages, which weights are stored under, and the labels that `@name` reads."""

from collections import Counter
from dataclasses import dataclass, field

from cnndsl.errors import nearest
from cnndsl.language import syntax
from cnndsl.language.diagnostics import mistake
from cnndsl.language.modules import defined_twice


def labels_in(statements: tuple[syntax.Statement, ...]) -> list[syntax.Name]:
    """The labels of one block, or of a file outside its blocks."""
    steps = syntax.walk(statements, into_blocks=False)
    return [each.label for each in steps if isinstance(each, syntax.Step) and each.label]


@dataclass
class Namespace:
    """One call of a block, or the top level. Loops and branches share the one around them."""

    prefix: str
    declared: frozenset[str]  # every label in the block, reached or not
    taken: set[str]  # every full name in the network
    top: "Namespace | None" = None
    owner_prefix: str = ""  # stands for `prefix` in the names of weights
    labels: dict[str, tuple[syntax.Name, str]] = field(default_factory=dict)  # to its node
    _kinds: Counter[str] = field(default_factory=Counter)
    _passes: Counter[str] = field(default_factory=Counter)

    def inner(self, name: str, declared: frozenset[str], shared: str | None) -> "Namespace":
        """For the block call `name`. `shared` is the block's own name, if it shares its weights."""
        owner = shared or self.owner(name)
        return Namespace(f"{name}.", declared, self.taken, self.top or self, f"{owner}.")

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

    def remember(self, label: syntax.Name, node: str) -> None:
        self._check_unique(label)
        self.labels[label.text] = (label, node)

    def recall(self, name: syntax.Name) -> tuple[syntax.Name, str]:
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
        meant = nearest(name.text, {*self.labels, *home.labels})
        help = f"did you mean `@{meant}`?" if meant else f"put `as {name.span.text}` after a stage"
        notes = ("a label inside a block is read only in that block",)
        message = f"no stage has the label `{name.text}`"
        raise mistake("unknown-label", message, name.span, help, notes=() if meant else notes)

    def _check_unique(self, label: syntax.Name) -> None:
        # A loop reaches the same label again, which is no mistake.
        first, _ = self.labels.get(label.text, (label, ""))
        if first is not label:
            raise defined_twice("label", label, first)

    def _numbered(self, stem: str, counts: Counter[str], key: str) -> str:
        while True:
            local = f"{stem}{counts[key]}"
            if local not in self.declared and self.prefix + local not in self.taken:
                self.taken.add(self.prefix + local)
                return self.prefix + local
            counts[key] += 1
