// Where cells and windows lie, at any rank.
//
// Every layer is a volume: an image has one slice, a signal has one row too, and a vector is one
// cell with many channels. A cell is [slice, row, column]. Of a layer's `size`, the page holds
// `held` cells from `start` on.

for (const layer of layers) {
  // An input stage reads the sample, if it changes it.
  const given = { ...layer, name: "As given", maps: layer.given, steps: null };
  layer.sources = layer.given ? [given] : layer.inputs.map((index) => layers[index]);
}

const AXES = [0, 1, 2];
const AXIS_NAMES = { 0: [], 1: ["position"], 2: ["row", "column"], 3: ["slice", "row", "column"] };

/** The axes that a layer really has, each as [number, name]. */
function namedAxes({ dims, isCandidates, rowNames }) {
  const names = isCandidates ? ["candidate"] : rowNames ? ["row"] : AXIS_NAMES[dims];
  return names.map((name, index) => [3 - dims + index, name]);
}
const cellCount = (sides) => sides[0] * sides[1] * sides[2];
const isOneCell = (layer) => cellCount(layer.size) === 1;
const isSignal = (layer) => layer.dims === 1 && !isOneCell(layer);
const isVolume = (layer) => layer.dims === 3 && !isOneCell(layer);
const hasWindow = (layer) => Boolean(layer.arithmetic?.slides);
const lastHeld = (layer, axis) => layer.start[axis] + layer.held[axis] - 1;
const nearestHeld = (layer, axis, at) => clamp(at, layer.start[axis], lastHeld(layer, axis));
const isPadding = (layer, axis, at) => at === null || at < 0 || at >= layer.size[axis];

/** The position in layer `to` that lies over the same part of the input. */
const rescale = (at, axis, from, to) => Math.floor(((at + 0.5) / from.size[axis]) * to.size[axis]);

/** One channel of a layer, in reading order; null if the page does not hold it. */
function featureMap(layer, channel) {
  const [slot, cells] = [layer.channels.indexOf(channel), cellCount(layer.held)];
  if (slot < 0) return layer.computed?.[channel] ?? null;
  return stored(layer.maps).subarray(slot * cells, (slot + 1) * cells);
}

/** A position's place in an array of some shape, which broadcasts as in NumPy; and the way back. */
const ravel = (at, shape) =>
  shape.reduce((flat, size, axis) => flat * size + (size > 1 ? at.at(axis - shape.length) : 0), 0);
const unravel = (flat, shape) =>
  shape.map((size, axis) => Math.floor(shape.slice(axis + 1).reduce((a, b) => a / b, flat)) % size);

/** A cell's place in a feature map, and the cell at such a place. */
const indexOf = ({ start, held }, cell) =>
  ravel(
    cell.map((at, axis) => at - start[axis]),
    held,
  );
const cellAt = ({ start, held }, index) => unravel(index, held).map((at, axis) => at + start[axis]);
const holds = (layer, cell) => cell.every((at, axis) => at === nearestHeld(layer, axis, at));

/** One value of a layer by its number among them all, if the page holds it; and the way back. */
function placeIn(source, flat) {
  const at = unravel(flat, [...source.size, source.channelCount]);
  const [cell, channel] = [at.slice(0, 3), at[3]];
  const values = holds(source, cell) ? featureMap(source, channel) : null;
  return { source, cell, channel, value: values?.[indexOf(source, cell)] };
}
const flatIndex = ({ source, cell, channel }) =>
  ravel([...cell, channel], [...source.size, source.channelCount]);

/** As in "channel 2: blue" and "unit 9: Ankle boot". */
function channelName(layer, channel) {
  const noun = layer.rowNames ? "candidate" : isOneCell(layer) ? "unit" : "channel";
  return [`${noun} ${channel}`, layer.names[channel] ?? []].flat().join(": ");
}

/** As in "row 3, column 4, channel 2". */
const placeName = ({ source, cell, channel }) =>
  isOneCell(source)
    ? `unit ${channel}`
    : joined(
        ...namedAxes(source).map(([axis, name]) => `${name} ${cell[axis]}`),
        `channel ${channel}`,
      );

/** The first and last input position that the outputs from `first` to `last` can read. */
function span({ kind, slides }, axis, first, last = first) {
  const { size, stride, dilation, before } = slides[axis];
  const reach = (size - 1) * dilation;
  if (kind !== "transposed") return [first * stride - before, last * stride - before + reach];
  return [Math.ceil((first + before - reach) / stride), Math.floor((last + before) / stride)];
}

/** The input position under each tap; null where a transposed convolution's tap has none. */
function taps({ kind, slides }, axis, position) {
  const { size, stride, dilation, before } = slides[axis];
  return range(size).map((tap) => {
    if (kind !== "transposed") return position * stride - before + tap * dilation;
    const source = (position + before - tap * dilation) / stride;
    return Number.isInteger(source) ? source : null;
  });
}

/** How far the last window hangs over the edge of the input and its padding. */
const overhang = ({ arithmetic, size, sources: [source] }, axis) =>
  Math.max(
    span(arithmetic, axis, size[axis] - 1)[1] +
      1 -
      source.size[axis] -
      arithmetic.slides[axis].after,
    0,
  );

/** Whether the page holds every input cell under the window. */
function holdsWindow(layer, cell) {
  const [source] = layer.sources;
  return AXES.every((axis) =>
    span(layer.arithmetic, axis, cell[axis])
      .map((at) => clamp(at, 0, source.size[axis] - 1))
      .every((at) => at === nearestHeld(source, axis, at)),
  );
}

/** What the window holds in one input channel, by slice, row and column; null for padding. */
function windowValues(layer, channel, cell) {
  const [source] = layer.sources;
  const values = featureMap(source, channel);
  const [slices, rows, columns] = AXES.map((axis) => taps(layer.arithmetic, axis, cell[axis]));
  const valueAt = (...tap) =>
    tap.some((at, axis) => isPadding(source, axis, at)) ? null : values[indexOf(source, tap)];
  return slices.map((z) => rows.map((y) => columns.map((x) => valueAt(z, y, x))));
}

/** As in "slices 3 to 9 of 64"; empty if the page holds the whole layer. */
function segmentNote(layer) {
  const [axis, name] = namedAxes(layer)[0] ?? [0];
  if (layer.held[axis] === layer.size[axis]) return "";
  const [first, last] = [layer.start[axis], lastHeld(layer, axis)].map(whole);
  return `${name}s ${first} to ${last} of ${whole(layer.size[axis])}`;
}
