"""A row per layer: as text, as a notebook's table, or as JSON."""

from dataclasses import dataclass
from html import escape
from typing import Any

from cnndsl.analysis import costs
from cnndsl.analysis.receptive_fields import receptive_fields
from cnndsl.network.network import Network
from cnndsl.ops import Shape, Sides, show_shape
from cnndsl.views.table import text_table

_HEADER = ("layer", "kind", "output", "parameters", "multiply-adds", "receptive field")
_NUMERIC = range(2, len(_HEADER))


@dataclass(frozen=True)
class Row:
    name: str
    kind: str
    output: Shape
    params: int
    macs: int
    receptive_field: Sides
    inputs: tuple[str, ...]
    formulas: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Summary:
    """`params` counts trainable values. `macs` counts convolutions and dense layers, per image."""

    input: Shape
    input_origin: str
    outputs: tuple[Shape, ...]
    params: int
    macs: int
    layers: tuple[Row, ...]
    show_formulas: bool = False

    def to_json(self) -> dict[str, Any]:
        outputs = [list(shape) for shape in self.outputs]
        return {
            "input": list(self.input),
            "input_origin": self.input_origin,
            "output": outputs[0] if len(outputs) == 1 else outputs,
            "params": self.params,
            "macs": self.macs,
            "layers": [
                {key: list(v) if isinstance(v, tuple) else v for key, v in vars(row).items()}
                for row in self.layers
            ],
        }

    def __str__(self) -> str:
        header, rows = self._cells()
        return "\n".join([text_table(header, rows, _NUMERIC), "", *self._footer()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def line(cells: tuple[str, ...], tag: str) -> str:
            sides = ("right" if column in _NUMERIC else "left" for column in range(len(cells)))
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                    for cell, side in zip(cells, sides, strict=True)
                )
            )

        header, rows = self._cells()
        body = "\n".join(line(row, "td") for row in rows)
        footer = "<br>".join(map(escape, self._footer()))
        table = f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"
        return f"{table}<p>{footer}</p>"

    def _cells(self) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
        rows: list[tuple[str, ...]] = [("input", "", show_shape(self.input), "", "", "", "")]
        rows += [
            (
                row.name,
                row.kind,
                show_shape(row.output),
                f"{row.params:,}" if row.params else "",
                f"{row.macs:,}" if row.macs else "",
                show_shape(row.receptive_field),
                ", ".join(row.formulas),
            )
            for row in self.layers
        ]
        header = (*_HEADER, "output size") if self.show_formulas else _HEADER
        return header, [row[: len(header)] for row in rows]

    def _footer(self) -> list[str]:
        return [
            f"input: {show_shape(self.input)}, from {self.input_origin}",
            f"output: {', '.join(map(show_shape, self.outputs))}",
            f"parameters: {_total(self.params)}",
            f"multiply-adds: {_total(self.macs)}",
        ]


def summarize(network: Network, formulas: bool = False) -> Summary:
    """`formulas` adds a column with the arithmetic behind each output size."""
    fields = receptive_fields(network)
    rows = tuple(
        Row(
            node.name,
            node.kind,
            node.shape,
            node.params,
            node.macs,
            fields[node.name][network.input.name],
            node.inputs,
            tuple(costs.formulas(node)),
        )
        for node in network
        if node.inputs
    )
    totals = sum(row.params for row in rows), sum(row.macs for row in rows)
    outputs = tuple(network.output_shapes)
    return Summary(network.input_shape, network.shape_origin, outputs, *totals, rows, formulas)


def _total(count: int) -> str:
    for unit, size in (("G", 10**9), ("M", 10**6)):
        if count >= size:
            return f"{count:,} ({count / size:.4g} {unit})"
    return f"{count:,}"
