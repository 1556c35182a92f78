// What the reader has picked, and what follows from each new pick.

const CELLS_TRIED = 30;

// `channel` is one of the layer's channels, and `plane` one of its input's. `view` is the part of
// a signal that is plotted, `rank` the class whose evidence is shown, and `box` one of a detector's.
const picked = { layer: 0, channel: 0, plane: 0, cell: [0, 0, 0], view: null, rank: 0, box: null };
const current = () => layers[picked.layer];
const middleOf = (layer) => AXES.map((axis) => layer.start[axis] + (layer.held[axis] >> 1));

function pickLayer(index, keepsSource = false) {
  const before = current();
  picked.layer = clamp(index, 0, layers.length - 1);
  const layer = current();
  const stays =
    layer.channelCount === before.channelCount &&
    layer.channels.includes(picked.channel) &&
    (isOneCell(layer) || featureMap(layer, picked.channel).some(Boolean));
  const unit = layer.chances && classes[picked.rank].unit;
  const channel = stays && (!layer.chances || before.chances) ? picked.channel : unit;
  picked.channel = channel ?? best(layer.channels, (each) => response(layer, each));
  // Stay over the same part of the input, if there is something to see.
  const cell = picked.cell.map((at, axis) =>
    before.size[axis] === 1
      ? middleOf(layer)[axis]
      : nearestHeld(layer, axis, rescale(at, axis, before, layer)),
  );
  Object.assign(picked, informativePlace(layer, picked.channel, cell), { view: null });
  showFacts(layer);
  showUnits(layer);
  pickChannel(picked.channel);
  pickCandidate(overlay?.rows[picked.box ?? 0]);
  showPlace(layer, keepsSource);
}

/** Go to a layer, and say so in the address, which can then be shared. */
function goTo(index, keepsSource) {
  pickLayer(index, keepsSource);
  byId("link-note").textContent = "";
  history.replaceState(null, "", addressOf(current()));
}

const response = (layer, channel) =>
  total(featureMap(layer, channel).map((value) => (isOneCell(layer) ? value : Math.max(value, 0))));

/** The input channels that one of a layer's channels reads, and the page holds. */
const planesOf = (layer, channel) =>
  layer.arithmetic?.filters?.find((filter) => filter.channel === channel).reads ?? [channel];

/** A cell and an input channel that show the operation: `near`, unless it is mostly blank. */
function informativePlace(layer, channel, near) {
  const values = featureMap(layer, channel);
  const loudest = values.reduce(
    (top, v, at) => (Math.abs(v) > Math.abs(values[top]) ? at : top),
    0,
  );
  // Steps of the golden ratio spread the other tries over the map.
  const spread = range(CELLS_TRIED).map((n) => Math.floor(((n * 0.618034) % 1) * values.length));
  const cells = [near, ...[loudest, ...spread].map((at) => cellAt(layer, at))];
  const isWindow = hasWindow(layer) && fitsOnPage(layer);
  const seen = ({ cell, plane }) => {
    if (isWindow && featureMap(layer.sources[0], plane) && holdsWindow(layer, cell))
      return windowValues(layer, plane, cell).flat(2);
    const { reads = [] } = layer.arithmetic ? {} : formula(layer, { channel, cell }, 0);
    const held = reads.map((read) => read.value).filter((value) => value !== undefined);
    return held.length ? held : [values[indexOf(layer, cell)]];
  };
  const variety = (place) => new Set(seen(place).filter(Boolean)).size;
  const placesAt = (cell) => planesOf(layer, channel).map((plane) => ({ cell, plane }));
  const places = cells.map((cell) => best(placesAt(cell), variety) ?? { cell });
  const richest = best(places, variety);
  return variety(places[0]) >= (isWindow ? 0.7 * variety(richest) : 1) ? places[0] : richest;
}

function pickChannel(channel) {
  const layer = current();
  const planes = planesOf(layer, channel);
  picked.channel = channel;
  if (!featureMap(layer, channel)) computeMap(layer, channel);
  byId("plane").hidden = planes.length < 2;
  const option = (value) => element("option", { value }, channelName(layer.sources[0], value));
  byId("plane").replaceChildren(...(planes.length < 2 ? [] : planes.map(option)));
  const rank = layer.chances ? classes.findIndex((each) => each.unit === channel) : -1;
  if (rank >= 0 && classes[picked.rank].unit !== channel) showClass(rank);
  pickPlane(planes.includes(picked.plane) ? picked.plane : planes[0]);
  markPressed(byId("units"), channel);
}

function pickClass(rank) {
  showClass(rank);
  if (current().chances) pickChannel(classes[rank].unit);
}

/** A second click on a box lets go of it. */
function pickBox(index) {
  showBox(index === picked.box ? null : index);
  pickCandidate(overlay.rows[picked.box]);
}

/** In a layer of candidates, go to the score that a box came from, if the page holds it. */
function pickCandidate(row) {
  const layer = current();
  const isScore = (channel) => (score, at) =>
    Math.abs(score - row.share) < 1e-6 &&
    (layer.rowNames?.[cellAt(layer, at)[2]] ?? layer.names[channel]) === row.label;
  for (const channel of row?.box && (layer.isCandidates || layer.rowNames) ? layer.channels : []) {
    const at = featureMap(layer, channel).findIndex(isScore(channel));
    if (at < 0) continue;
    picked.cell = cellAt(layer, at);
    return pickChannel(channel);
  }
}

function pickPlane(plane) {
  byId("plane").value = picked.plane = plane;
  pickCell(picked.cell);
  showTiles(current());
}

function pickCell(cell) {
  const [layer, [slice]] = [current(), picked.cell];
  picked.cell = cell.map((at, axis) => nearestHeld(layer, axis, at || 0));
  picked.view = viewAround(layer, picked.cell[2], picked.view);
  for (const input of byId("place").querySelectorAll("input"))
    input.value = picked.cell[input.dataset.axis];
  if (picked.cell[0] !== slice) showTiles(layer);
  showOutput(layer);
  showSources(layer, showArithmetic(layer, picked));
  followSlice(layer, picked.cell);
  const origins = originsOf({ source: layer, cell: picked.cell, channel: picked.channel });
  inputs.forEach((_, index) => showField(layer, origins, index));
  if (inputs.some((each) => isVolume(layers[each.layer]))) showClass(picked.rank);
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
