"""Lowers a convolution with pixels across the lanes."""

from dataclasses import asdict, dataclass
from math import prod

import numpy as np

from cnndsl.ops import Array, Tensor
from cnndsl_plugins.numba_backend.arguments.images import PLANE_VECTORS, Planar
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import PaddedView, is_thin
from cnndsl_plugins.numba_backend.lowering.movement import gather_into
from cnndsl_plugins.numba_backend.lowering.sliding.costs import GATHER_CYCLES, tile_cycles
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import Phase, unbordered
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import epilogue_of
from cnndsl_plugins.numba_backend.machine import LANES, whole_vectors
from cnndsl_plugins.numba_backend.passes.fused_ops import Convolution, size_of


@dataclass(frozen=True)
class Planes:
    """One axis of the input, dealt into planes so that adjacent outputs read adjacent values."""

    positions: Array  # (plane, place in it): the input position held there
    planes: Array  # (corner of the pool, tap): which plane it reads,
    shifts: Array  # and how far ahead of its output's place

    @staticmethod
    def of(phase: Phase, pool: bool) -> "Planes":
        corners = 2 if pool else 1
        stride = phase.stride if len(phase.starts) > 1 else 1
        step = stride * corners
        shifts, phases = np.divmod(np.add.outer(np.arange(corners) * stride, phase.distances), step)
        used, planes = np.unique(phases, return_inverse=True)
        places = np.arange(len(phase.starts) // corners + shifts.max()) * step
        return Planes(phase.starts[0] + np.add.outer(used, places), planes, shifts)


class PlanarConvolution:
    def __init__(self, tensor: Tensor, op: Convolution, rows: Phase, columns: Phase) -> None:
        self.tensor, self.op, self.taps = tensor, op, (rows.taps, columns.taps)
        self.rows, self.columns = (Planes.of(phase, bool(op.pool)) for phase in (rows, columns))
        self.depth = len(rows.taps) * len(columns.taps) * tensor.inputs[0].channels
        self.stretch = LANES if op.pool else PLANE_VECTORS * LANES
        # Outputs keep the input planes' width; the few at the end of each line are never read.
        self.width = self.columns.positions.shape[1]
        height, width = size_of(tensor.shape)
        self.out_plane = -(-((height - 1) * self.width + width) // self.stretch) * self.stretch

    def cycles(self, is_read_as_planes: bool) -> float:
        """For one image."""
        x, channels = self.tensor.inputs[0], self.tensor.channels
        moved = self.rows.positions.size * self.columns.positions.size * x.channels
        if not is_read_as_planes:
            moved += prod(size_of(self.tensor.shape)) * (
                channels if is_thin(self.tensor) else whole_vectors(channels)
            )
        vectors = self.out_plane // self.stretch * PLANE_VECTORS
        return tile_cycles(max(channels, 3), self.depth, vectors) + moved * GATHER_CYCLES

    def lower(self, builder: Builder) -> None:
        tensor, rows, columns = self.tensor, self.rows, self.columns
        x, filters, bias = tensor.inputs
        source = unbordered(builder, x)
        # As (channel, row plane, column plane, row, column).
        table = source.offsets(
            rows.positions[:, None, :, None], columns.positions[:, None, :], x.channels
        )
        x_image = whole_vectors(table.size + self.stretch)
        dealt = builder.buffer(builder.capacity * x_image)
        table = np.pad(
            np.moveaxis(table, -1, 0).ravel(), (0, x_image - table.size), constant_values=-1
        )
        builder.gather(source.address, table, dealt, source_image=source.image)

        plane = rows.positions.shape[1] * self.width
        column_offsets = columns.planes * plane + columns.shifts
        row_offsets = rows.planes * len(columns.positions) * plane + rows.shifts * self.width
        # As (channel, row tap, column tap, vector).
        taps = (row_offsets.T[:, None, :, None] + column_offsets.T[:, None, :]).reshape(
            -1, 4 if self.op.pool else 1
        )
        taps = taps if self.op.pool else taps + np.arange(PLANE_VECTORS) * LANES
        offsets = np.add.outer(
            np.arange(x.channels) * len(rows.positions) * len(columns.positions) * plane, taps
        )

        def pack(values: Array) -> Array:
            return values[:, :, self.taps[0][:, None], self.taps[1]].transpose(1, 2, 3, 0)

        out = PaddedView(
            builder.buffer(builder.capacity * tensor.channels * self.out_plane),
            size_of(tensor.shape),
            tensor.channels * self.out_plane,
            (self.width, 1),
            self.out_plane,
        )
        arguments = Planar(
            x=dealt,
            x_image=x_image,
            offsets=builder.constants.table(offsets),
            depth=self.depth,
            filters=builder.arranged(filters, ("planes", self.op.transposed), pack),
            channels=tensor.channels,
            **asdict(epilogue_of(self.op, builder.per_channel(bias, tensor.channels))),
            out=out.address,
            out_plane=self.out_plane,
            stretch=self.stretch,
        )
        tasks = builder.tasks(
            builder.capacity * self.cycles(True), builder.capacity * self.out_plane // self.stretch
        )
        builder.add("planar", arguments, tasks, "planar", self.op.macs(tensor))
        builder.placement.put_padded(tensor, out)

        def as_pixels() -> None:
            height, width = out.size
            view = builder.placement.put(tensor, builder.temporary(tensor.shape, is_thin(tensor)))
            offsets = out.offsets(np.arange(height)[:, None], np.arange(width), tensor.channels)
            gather_into(builder, out.address, out.image, offsets, view)

        builder.placement.defer(tensor, as_pixels)
