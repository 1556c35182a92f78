// The network's inputs, each with the picked cell's receptive field and a class's Grad-CAM.

// From dark blue through red to yellow, always growing lighter.
const HEAT = [
  [10, 10, 70],
  [110, 20, 130],
  [220, 60, 70],
  [250, 150, 20],
  [255, 245, 120],
];

const panelOf = (index) => byId("inputs").children[index];
const partOf = (index, name) => panelOf(index).querySelector(`.${name}`);
const sliceOf = (index) => Number(partOf(index, "slice").value);

/** An input as it was given, before any scaling: a photo of one slice, or lines. */
function drawInput(svg, index, overlay) {
  const { layer, photos, lines } = inputs[index];
  const { start, held } = layers[layer];
  if (lines) {
    const series = lines.map(stored);
    const length = series[0].length;
    const parts = overlay(1, length);
    const isBehind = (part) => part.tagName === "image"; // heat would hide the lines
    const all = [...parts.filter(isBehind), ...plot(series).parts];
    const labels = [start[2], start[2] + length - 1].map(whole);
    return fill(svg, [0, 0, length, 1], [...all, ...parts.filter((it) => !isBehind(it))], labels);
  }
  const [, height, width] = held;
  const kind = Math.max(height, width) > 100 ? "smooth" : "";
  const href = photos[sliceOf(index) - start[0]];
  const photo = shape("image", { class: kind, href, width, height });
  fill(svg, [0, 0, width, height], [photo, ...overlay(height, width)]);
}

/** The first and last position behind a cell along each of an input's axes; null if none. */
function fieldOf(layer, cell, index) {
  const ends = layer.fields[index]?.extents.map((extent, axis) => {
    const pairs = storedIntegers(extent);
    const at = Math.min(2 * (cell[axis] - layer.start[axis]), pairs.length - 2);
    return [pairs[at], pairs[at + 1]];
  });
  return ends?.every(([first, last]) => first <= last) ? ends : null;
}

/** Light up what lies behind the cell. */
function showField(layer, cell, index) {
  const [input, ends] = [layers[inputs[index].layer], fieldOf(layer, cell, index)];
  drawInput(partOf(index, "field-map"), index, (height, width) => {
    const all = `M0 0h${width}v${height}H0z`;
    if (ends && !input.dims) return [];
    if (!ends || sliceOf(index) < ends[0][0] || sliceOf(index) > ends[0][1])
      return [shape("path", { class: "shade", d: all })];
    const [[top, bottom], [left, right]] = [1, 2].map((axis) =>
      ends[axis].map((at) => nearestHeld(input, axis, at) - input.start[axis]),
    );
    const hole = `M${left} ${top}H${right + 1}V${bottom + 1}H${left}z`;
    return [
      shape("path", { class: "shade", d: all + hole }),
      shape("path", { class: "field", d: hole }),
    ];
  });
  partOf(index, "field-note").textContent = fieldNote(layer.fields[index], input, ends);
}

function fieldNote(field, input, ends) {
  if (!field) return "The layer does not depend on this input.";
  if (!ends) return "The picked cell sees only padding.";
  if (!input.dims) return "The layer depends on this vector.";
  const seen = namedAxes(input).map(
    ([axis, name]) => `${name}s ${ends[axis].map(whole).join(" to ")}`,
  );
  const listed = new Intl.ListFormat("en-GB").format(seen);
  const size = field.covers ? "as large as the input" : field.size.map(whole).join("×");
  return `The layer's field is ${size}. This cell sees ${listed}.`;
}

function showHeat(heat, index) {
  partOf(index, "heat-figure").hidden = !heat;
  if (!heat) return;
  const [input, layer] = [layers[inputs[index].layer], layers[heat.layer]];
  const slice = nearestHeld(layer, 0, rescale(sliceOf(index), 0, input, layer));
  const values = stored(heat.map).subarray(indexOf(layer, [slice, 0, layer.start[2]]));
  const href = picture(layer.held[1], layer.held[2], (cell) => {
    const place = clamp(values[cell] / heat.most || 0, 0, 0.999) * (HEAT.length - 1);
    const [low, high] = HEAT.slice(Math.floor(place));
    return [...low.map((level, c) => level + (high[c] - level) * (place % 1)), 160];
  });
  const scale = input.size[2] / layer.size[2];
  const [x, width] = [layer.start[2] * scale - input.start[2], layer.held[2] * scale];
  drawInput(partOf(index, "heat-map"), index, (height) => [
    shape("image", { class: "smooth", href, x, width, height, preserveAspectRatio: "none" }),
  ]);
}

/** Show each volume's slice that lies under the cell, unless the one on show does. */
function followSlice(layer, cell) {
  inputs.forEach((each, index) => {
    const [input, slider] = [layers[each.layer], partOf(index, "slice")];
    if (isVolume(layer) && rescale(sliceOf(index), 0, input, layer) !== cell[0])
      slider.value = rescale(cell[0], 0, layer, input);
    partOf(index, "slice-number").textContent = slider.value;
  });
}

function prepareInputs() {
  inputs.forEach(({ layer, lines, note }, index) => {
    const [input, slider] = [layers[layer], partOf(index, "slice")];
    panelOf(index).querySelector(".maps").classList.toggle("plots", Boolean(lines));
    [slider.min, slider.max] = [input.start[0], lastHeld(input, 0)];
    slider.value = input.start[0] + (input.held[0] >> 1);
    slider.parentNode.hidden = !isVolume(input);
    const stretch =
      stretchNote(input) &&
      `The network ran on the whole input; the page holds ${stretchNote(input)}.`;
    partOf(index, "input-note").textContent = `${stretch} ${note}`.trim();
  });
}
