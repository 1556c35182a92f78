"""A row per layer: as text, as a notebook's table, or as JSON."""

from dataclasses import dataclass
from html import escape
from typing import Any

from cnndsl.analysis import costs
from cnndsl.analysis.field_sizes import in_inputs, show_fields
from cnndsl.analysis.receptive_fields import receptive_fields
from cnndsl.network.network import Network
from cnndsl.ops import Shape, Sides, show_shape
from cnndsl.views.table import text_table

_NUMERIC = ("output", "parameters", "multiply-adds", "receptive field")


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


@dataclass(frozen=True, repr=False)
class Summary:
    """`params` counts trainable values. `macs` counts convolutions and dense layers, per sample."""

    inputs: dict[str, Shape]
    input_origin: str
    outputs: tuple[Shape, ...]
    params: int
    macs: int
    layers: tuple[Row, ...]
    show_formulas: bool = False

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
            "layers": tuple(map(vars, self.layers)),
        }
        return dict(_with_lists(fields))

    def __str__(self) -> str:
        header, rows = self._cells()
        numeric = [column for column, title in enumerate(header) if title in _NUMERIC]
        return "\n".join([text_table(header, rows, numeric), "", *self._footer()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        header, rows = self._cells()

        def line(cells: tuple[str, ...], tag: str) -> str:
            sides = ("right" if title in _NUMERIC else "left" for title in header)
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                    for cell, side in zip(cells, sides, strict=True)
                )
            )

        body = "\n".join(line(row, "td") for row in rows)
        footer = "<br>".join(map(escape, self._footer()))
        table = f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"
        return f"{table}<p>{footer}</p>"

    def _cells(self) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
        several = len(self.inputs) > 1
        rows = [
            {
                "layer": name if several else "input",
                "kind": "input" * several,
                "output": show_shape(shape),
            }
            for name, shape in self.inputs.items()
        ]
        rows += [
            {
                "layer": row.name,
                "kind": row.kind,
                "output": show_shape(row.output),
                "parameters": f"{row.params:,}" if row.params else "",
                "multiply-adds": f"{row.macs:,}" if row.macs else "",
                "receptive field": show_fields(
                    in_inputs(row.receptive_fields, self.inputs), several
                ),
                "shared weights": row.shared or "",
                "output size": ", ".join(row.formulas),
            }
            for row in self.layers
        ]
        optional = {
            "receptive field": several or any(row.receptive_field for row in self.layers),
            "shared weights": self._shares,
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
        ]


def summarize(network: Network, formulas: bool = False) -> Summary:
    """`formulas` adds a column with the arithmetic behind each output size."""
    fields, shapes = receptive_fields(network), network.input_shapes
    shared = {node.owner for node in network if node.shares and node.weights}
    rows = tuple(
        Row(
            node.name,
            node.kind,
            node.shape,
            node.params,
            node.macs,
            next(filter(None, fields[node.name].values()), ()),
            node.inputs,
            tuple(costs.formulas(node)),
            fields[node.name],
            node.owner if node.owner in shared else None,
            all(it.covers for it in in_inputs(fields[node.name], shapes).values()),
        )
        for node in network
        if node.inputs
    )
    totals = sum(row.params for row in rows), sum(row.macs for row in rows)
    outputs = tuple(network.output_shapes)
    return Summary(network.input_shapes, network.shape_origin, outputs, *totals, rows, formulas)


def _one_or_all(shapes: tuple[Shape, ...]) -> Shape | tuple[Shape, ...]:
    return shapes[0] if len(shapes) == 1 else shapes


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(each) for key, each in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, tuple) else value


def _total(count: int) -> str:
    for unit, size in (("G", 10**9), ("M", 10**6)):
        if count >= size:
            return f"{count:,} ({count / size:.4g} {unit})"
    return f"{count:,}"
