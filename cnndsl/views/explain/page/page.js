// What the reader has picked, and the controls that change it.

const PLAY_INTERVAL = 350; // milliseconds

// `channel` is one of the layer's channels, and `plane` one of its input's. `view` is the part of
// a signal that is plotted, and `rank` the class whose evidence is shown.
const picked = { layer: 0, channel: 0, plane: 0, cell: [0, 0, 0], view: null, rank: 0 };
const current = () => layers[picked.layer];
const middleOf = (layer) => AXES.map((axis) => layer.start[axis] + (layer.held[axis] >> 1));

function pickLayer(index) {
  const before = current();
  picked.layer = clamp(index, 0, layers.length - 1);
  const layer = current();
  // Stay over the same part of the input.
  picked.cell = picked.cell.map((at, axis) =>
    before.size[axis] === 1
      ? middleOf(layer)[axis]
      : nearestHeld(layer, axis, rescale(at, axis, before, layer)),
  );
  picked.view = null;
  showFacts(layer);
  showFeatureMaps(layer);
  if (layer.arithmetic?.depth > 1) picked.plane = null;
  const stays =
    layer.channels.includes(picked.channel) && layer.channelCount === before.channelCount;
  pickChannel(stays ? picked.channel : strongest(layer, layer.channels));
  showPlace(layer); // last, when the panels have their sizes
}

/** Of these channels, the one with the most response, which is the best to start from. */
function strongest(layer, channels) {
  if (channels.length < 2) return channels[0];
  const sizes = channels.map((channel) => {
    const values = featureMap(layer, channel);
    return (isOneCell(layer) ? values[0] : total(values.map((v) => Math.max(v, 0)))) || 0;
  });
  return channels[sizes.indexOf(Math.max(...sizes))];
}

function pickChannel(channel) {
  const layer = current();
  const filters = layer.arithmetic?.filters;
  const planes = filters?.find((filter) => filter.channel === channel).reads ?? [channel];
  picked.channel = channel;
  byId("plane").hidden = planes.length < 2;
  byId("plane").replaceChildren(
    ...planes.map((value) => element("option", { value }, `channel ${value}`)),
  );
  markPressed(byId("feature-maps"), channel);
  pickPlane(
    planes.includes(picked.plane) ? picked.plane : strongest(layers[layer.inputs[0]], planes),
  );
}

function pickPlane(plane) {
  byId("plane").value = picked.plane = plane;
  showFilters(current());
  pickCell(picked.cell);
}

function pickCell(cell) {
  const [layer, [slice]] = [current(), picked.cell];
  picked.cell = cell.map((at, axis) => nearestHeld(layer, axis, at || 0));
  picked.view = viewAround(layer, picked.cell[2], picked.view);
  for (const input of byId("place").querySelectorAll("input"))
    input.value = picked.cell[input.dataset.axis];
  if (picked.cell[0] !== slice) showFeatureMaps(layer);
  const along = (picked.cell[2] - layer.start[2] + 0.5) / layer.held[2];
  byId("feature-maps").style.setProperty("--along", along);
  showOutput(layer);
  showInput(layer);
  showArithmetic(layer, picked);
  followSlice(layer, picked.cell);
  inputs.forEach((_, index) => showField(layer, picked.cell, index));
  if (inputs.some((each) => isVolume(layers[each.layer]))) pickClass(picked.rank);
}

const pickAlong = (axis, at) => pickCell(picked.cell.with(axis, at));

function pickOnSheet(row, column) {
  const layer = current();
  if (!isOneCell(layer)) return pickCell([picked.cell[0], row, layer.start[2] + column]);
  const { height, width } = sheet(layer);
  const slot = clamp(row, 0, height - 1) * width + clamp(column, 0, width - 1);
  pickChannel(layer.channels[Math.min(slot, layer.channels.length - 1)]);
}

/** Move in reading order, round from the last cell or unit to the first. */
function step(by) {
  const layer = current();
  const { channels } = layer;
  const next = (index, count) => (index + by + count) % count;
  if (isOneCell(layer))
    pickChannel(channels[next(channels.indexOf(picked.channel), channels.length)]);
  else pickCell(cellAt(layer, next(indexOf(layer, picked.cell), cellCount(layer.held))));
}

function listen(id, type, selector, act) {
  byId(id).addEventListener(type, (event) => {
    const target = event.target.closest(selector);
    if (target) act(target, event);
  });
}

listen("layer", "change", "select", (select) => pickLayer(Number(select.value)));
listen("previous-layer", "click", "button", () => pickLayer(picked.layer - 1));
listen("next-layer", "click", "button", () => pickLayer(picked.layer + 1));
listen("plane", "change", "select", (select) => pickPlane(Number(select.value)));
listen("feature-maps", "click", "button", (button) => pickChannel(Number(button.value)));
listen("filters", "click", "button", (button) => pickChannel(Number(button.value)));
listen("classes", "click", "button", (button) => pickClass(Number(button.value)));
listen("step", "click", "button", () => step(1));
listen("step-back", "click", "button", () => step(-1));
listen("place", "change", "input", (input) =>
  pickAlong(Number(input.dataset.axis), Math.floor(input.value)),
);
listen("inputs", "input", ".slice", (slider) => {
  const input = layers[inputs[slider.dataset.input].layer];
  pickAlong(0, rescale(Number(slider.value), 0, input, current()));
});
// A signal's strip also picks the position under the pointer.
listen("feature-maps", "click", "img", (strip, event) => {
  const layer = current();
  if (isSignal(layer))
    pickOnSheet(0, Math.floor((event.offsetX / strip.clientWidth) * layer.held[2]));
});
listen("diagram", "click", "[data-layer]", (cell) =>
  pickLayer(layers.findIndex((each) => each.name === cell.dataset.layer)),
);

// A stage in a block or loop stands for several layers; each click goes on to the next.
listen("source", "click", "a", (link, event) => {
  event.preventDefault();
  const order = range(layers.length).map((offset) => (picked.layer + 1 + offset) % layers.length);
  pickLayer(order.find((index) => layers[index].marks.includes(Number(link.dataset.mark))));
});

let player = null;
listen("play", "click", "button", (button) => {
  clearInterval(player);
  player = player ? null : setInterval(() => step(1), PLAY_INTERVAL);
  button.setAttribute("aria-pressed", Boolean(player));
  byId("result").setAttribute("aria-live", player ? "off" : "polite");
});

function point(event) {
  if (event.type === "pointermove" && !(event.buttons & 1 && event.pointerType === "mouse")) return;
  const toCells = byId("output-map").getScreenCTM().inverse();
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toCells);
  const [first, last] = picked.view.map((at) => at - current().start[2]);
  pickOnSheet(Math.floor(y), Math.floor(isSignal(current()) ? clamp(x, first, last) : x));
}
for (const type of ["pointerdown", "pointermove"]) byId("output-map").addEventListener(type, point);

const MOVES = {
  ArrowUp: [0, -1, 0],
  ArrowDown: [0, 1, 0],
  ArrowLeft: [0, 0, -1],
  ArrowRight: [0, 0, 1],
  PageUp: [-1, 0, 0],
  PageDown: [1, 0, 0],
};
byId("output-map").addEventListener("keydown", (event) => {
  const [layer, move] = [current(), MOVES[event.key]];
  if (!move || (move[0] && !isVolume(layer))) return;
  event.preventDefault();
  if (!isOneCell(layer)) return pickCell(picked.cell.map((at, axis) => at + move[axis]));
  const [row, column] = placeOn(layer, picked.channel);
  pickOnSheet(row + move[1], column + move[2]);
});

document.addEventListener("keydown", (event) => {
  const move = { "[": -1, "]": 1 }[event.key];
  if (move && !event.metaKey) pickLayer(picked.layer + move);
});

byId("layer").replaceChildren(
  ...layers.map(({ name, shapeText }, value) =>
    element("option", { value }, `${name}  ·  ${shapeText}`),
  ),
);
picked.cell = middleOf(layers[0]);
prepareInputs();
showClasses();
pickLayer(Math.max(layers.findIndex(hasWindow), 0));
