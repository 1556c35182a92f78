// Where cells and windows lie, at any rank.
//
// Every layer is a volume: an image has one slice, a signal has one row too, and a vector is one
// cell with many channels. A cell is [slice, row, column]. Of a layer's `size`, the page holds
// `held` cells from `start` on.

const AXES = [0, 1, 2];
const AXIS_NAMES = { 0: [], 1: ["position"], 2: ["row", "column"], 3: ["slice", "row", "column"] };

/** The axes that a layer really has, each as [number, name]. */
const namedAxes = ({ dims }) => AXIS_NAMES[dims].map((name, index) => [3 - dims + index, name]);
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
  return slot < 0 ? null : stored(layer.maps).subarray(slot * cells, (slot + 1) * cells);
}

/** A cell's place in a feature map, and the cell at such a place. */
const indexOf = ({ start, held }, cell) =>
  AXES.reduce((index, axis) => index * held[axis] + cell[axis] - start[axis], 0);
const cellAt = ({ start, held }, index) =>
  [held[1] * held[2], held[2], 1].map(
    (stride, axis) => start[axis] + (Math.floor(index / stride) % held[axis]),
  );

/** The first and last input position that the outputs from `first` to `last` can read. */
function span({ kind, slides }, axis, first, last = first) {
  const { size, stride, dilation, before } = slides[axis];
  const reach = (size - 1) * dilation;
  if (kind !== "stamp") return [first * stride - before, last * stride - before + reach];
  return [Math.ceil((first + before - reach) / stride), Math.floor((last + before) / stride)];
}

/** The input position under each tap; null where a transposed convolution's tap has none. */
function taps({ kind, slides }, axis, position) {
  const { size, stride, dilation, before } = slides[axis];
  return range(size).map((tap) => {
    if (kind !== "stamp") return position * stride - before + tap * dilation;
    const source = (position + before - tap * dilation) / stride;
    return Number.isInteger(source) ? source : null;
  });
}

/** Whether the page holds every input cell under the window. */
function holdsWindow(layer, cell) {
  const source = layers[layer.inputs[0]];
  return AXES.every((axis) =>
    span(layer.arithmetic, axis, cell[axis])
      .map((at) => clamp(at, 0, source.size[axis] - 1))
      .every((at) => at === nearestHeld(source, axis, at)),
  );
}

/** What the window holds in one input channel, by slice, row and column; null for padding. */
function windowValues(layer, channel, cell) {
  const source = layers[layer.inputs[0]];
  const values = featureMap(source, channel);
  const [slices, rows, columns] = AXES.map((axis) => taps(layer.arithmetic, axis, cell[axis]));
  const valueAt = (...tap) =>
    tap.some((at, axis) => isPadding(source, axis, at)) ? null : values[indexOf(source, tap)];
  return slices.map((z) => rows.map((y) => columns.map((x) => valueAt(z, y, x))));
}

/** As in "slices 3 to 9 of 64"; empty if the page holds the whole layer. */
function stretchNote(layer) {
  const [axis, name] = namedAxes(layer)[0] ?? [0];
  if (layer.held[axis] === layer.size[axis]) return "";
  const [first, last] = [layer.start[axis], lastHeld(layer, axis)].map(whole);
  return `${name}s ${first} to ${last} of ${whole(layer.size[axis])}`;
}
