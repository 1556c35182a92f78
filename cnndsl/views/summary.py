"""A row per layer or folded block: as a table in any format, or as JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from math import isfinite
from typing import TYPE_CHECKING, Any

from cnndsl.analysis import costs
from cnndsl.analysis.field_sizes import in_inputs, show_fields
from cnndsl.analysis.receptive_fields import receptive_fields
from cnndsl.errors import Error
from cnndsl.network.network import Frame, Network, Node
from cnndsl.ops import Shape, Sides, show_shape
from cnndsl.views.table import FORMATS, Caption, Number, latex_table, picked

if TYPE_CHECKING:
    from cnndsl.runtime.statistics import Statistics

_NUMERIC = ("output", "parameters", "multiply-adds", "receptive field", "mean", "std", "dead")


@dataclass(frozen=True)
class Row:
    """`receptive_field` is that in the first signal, image or volume that reaches the layer."""

    name: str
    kind: str
    output: Shape
    params: int
    macs: int
    receptive_field: Sides
    inputs: tuple[str, ...]
    formulas: tuple[str, ...]
    receptive_fields: dict[str, Sides]  # in each input that reaches it
    shared: str | None  # the name of its weights, if other layers use them too
    covers_input: bool  # whether each of its fields is as large as the input
    caption: str | None
    statistics: dict[str, float] | None  # with data: its output's mean, std and share of dead units


@dataclass(frozen=True, repr=False)
class Summary:
    """`params` counts trainable values. `macs` counts convolutions and dense layers, per sample."""

    inputs: dict[str, Shape]
    input_origin: str
    outputs: tuple[Shape, ...]
    params: int
    macs: int
    rows: tuple[Row, ...]  # with the input stages
    show_formulas: bool = False
    samples: int = 0  # that the statistics are taken over

    @property
    def layers(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row.inputs)

    @property
    def input(self) -> Shape | tuple[Shape, ...]:
        return _one_or_all(tuple(self.inputs.values()))

    def to_json(self) -> dict[str, Any]:
        fields = {
            "input": self.input,
            "inputs": self.inputs,
            "input_origin": self.input_origin,
            "output": _one_or_all(self.outputs),
            "params": self.params,
            "macs": self.macs,
            "samples": self.samples,
            "layers": tuple(map(vars, self.layers)),
        }
        return dict(_with_lists(fields))

    def table(self, format: str = "text", columns: Sequence[str] = ()) -> str:
        """As text, markdown, latex or csv. The last has no totals, which would spoil its sums.

        `columns` picks some by their titles.
        """
        if not isinstance(format, str) or format not in FORMATS:
            raise Error(f"`format` must be one of {', '.join(FORMATS)}, not {format!r:.60}")
        titles, cells = self._cells()
        if format in ("markdown", "latex"):
            total = ("total", "", "", Number(self.params), Number(self.macs))
            cells.append(total + ("",) * (len(titles) - len(total)))
        header, rows = picked(titles, cells, columns)
        numeric = [column for column, title in enumerate(header) if title in _NUMERIC]
        if format == "latex":
            return latex_table(header, rows, numeric, ends_in_total=True)
        footer = ["", *self._footer()] if format == "text" else []
        return "\n".join([FORMATS[format](header, rows, numeric), *footer])

    __str__ = __repr__ = table

    def _repr_html_(self) -> str:
        header, rows = self._cells()
        sides = ["right" if title in _NUMERIC else "left" for title in header]

        def line(cells: tuple[str, ...], tag: str) -> str:
            cell = f'<{tag} style="text-align:{{}}">{{}}</{tag}>'
            return f"<tr>{''.join(map(cell.format, sides, map(escape, cells)))}</tr>"

        head, body = line(header, "th"), "\n".join(line(row, "td") for row in rows)
        footer = "<br>".join(map(escape, self._footer()))
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table><p>{footer}</p>"

    def _cells(self) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
        several = len(self.inputs) > 1
        rows = [
            {
                "layer": row.name if row.inputs or several else "input",
                "kind": row.kind if row.inputs or several else "",
                "output": show_shape(row.output),
                "parameters": Number(row.params, None if row.params else ""),
                "multiply-adds": Number(row.macs, None if row.macs else ""),
                "receptive field": show_fields(
                    in_inputs(row.receptive_fields if row.inputs else {}, self.inputs), several
                ),
                "shared weights": row.shared or "",
                "output size": ", ".join(row.formulas),
                "caption": Caption(row.caption or ""),
                **{title: _figure(title, value) for title, value in (row.statistics or {}).items()},
            }
            for row in sorted(self.rows, key=lambda row: bool(row.inputs))
        ]
        optional = {
            "receptive field": several or any(row.receptive_field for row in self.layers),
            **dict.fromkeys(("mean", "std", "dead"), bool(self.samples)),
            "shared weights": self._shares,
            "caption": any(row.caption for row in self.rows),
            "output size": self.show_formulas,
        }
        header: tuple[str, ...] = ("layer", "kind", "output", "parameters", "multiply-adds")
        header += tuple(title for title, shown in optional.items() if shown)
        return header, [tuple(row.get(title, "") for title in header) for row in rows]

    @property
    def _shares(self) -> bool:
        return any(row.shared for row in self.layers)

    def _footer(self) -> list[str]:
        once = ", with shared weights counted once" if self._shares else ""
        return [
            f"input: {', '.join(map(show_shape, self.inputs.values()))}, from {self.input_origin}",
            f"output: {', '.join(map(show_shape, self.outputs))}",
            f"parameters: {_total(self.params)}{once}",
            f"multiply-adds: {_total(self.macs)}",
            *[f"samples: {self.samples:,}"] * bool(self.samples),
        ]


def summarize(
    network: Network,
    formulas: bool = False,
    depth: int | None = None,
    measured: Mapping[str, Statistics] | None = None,
) -> Summary:
    """`formulas` adds the arithmetic behind each output size. Blocks open `depth` levels down."""
    fields, shapes = receptive_fields(network), network.input_shapes
    shared = {node.owner for node in network if node.shares and node.weights}
    row_of: dict[str, str] = {}
    rows = []
    for _, run in groupby(network, lambda node: id(_folded_into(node, depth) or node)):
        nodes = list(run)
        block, last = _folded_into(nodes[0], depth), nodes[-1]
        name = (block or last).name
        row_of |= {node.name: name for node in nodes}
        inputs = [row_of[each] for node in nodes for each in node.inputs if row_of[each] != name]
        owners = [
            next(filter(None, (frame.shared for frame in node.frames))) if block else node.owner
            for node in nodes
            if node.owner in shared
        ]
        row = Row(
            name,
            block.title.split()[0] if block else last.kind,
            last.shape,
            sum(node.params for node in nodes),
            sum(node.macs for node in nodes),
            next(filter(None, fields[last.name].values()), ()),
            tuple(dict.fromkeys(inputs) if block else inputs),
            () if block else tuple(costs.formulas(last)),
            fields[last.name],
            ", ".join(dict.fromkeys(owners)) or None,
            all(it.covers for it in in_inputs(fields[last.name], shapes).values()),
            (block or last).caption,
            measured[last.name].columns if measured else None,
        )
        rows.append(row)
    totals = sum(row.params for row in rows), sum(row.macs for row in rows)
    outputs, origin = tuple(network.output_shapes), network.shape_origin
    samples = measured[network.outputs[0]].samples if measured else 0
    return Summary(shapes, origin, outputs, *totals, tuple(rows), formulas, samples)


def _folded_into(node: Node, depth: int | None) -> Frame | None:
    blocks = [] if depth is None else [it for it in node.frames if it.kind == "block"][depth:]
    return blocks[0] if blocks else None


def _figure(title: str, value: float) -> Number:
    return Number(value, f"{value:.1%}" if title == "dead" else f"{value:#.3g}".rstrip("."))


def _one_or_all(shapes: tuple[Shape, ...]) -> Shape | tuple[Shape, ...]:
    return shapes[0] if len(shapes) == 1 else shapes


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(each) for key, each in value.items()}
    if isinstance(value, float) and not isfinite(value):
        return None  # JSON has no NaN.
    return list(map(_with_lists, value)) if isinstance(value, tuple) else value


def _total(count: int) -> str:
    for unit, size in (("G", 10**9), ("M", 10**6)):
        if count >= size:
            return f"{count:,} ({count / size:.4g} {unit})"
    return f"{count:,}"
