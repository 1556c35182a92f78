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

/** The cells that a value stands on, followed back through every layer that has a formula. */
function originsOf(place) {
  const [pending, seen, origins] = [[place], new Set(), []];
  for (const each of pending) {
    const [{ source }, flat] = [each, flatIndex(each)];
    const key = `${layers.indexOf(source)} ${flat}`;
    if (seen.has(key)) continue;
    seen.add(key);
    const { reads, isComplete } = source.steps && !source.arithmetic ? follow(source, flat) : {};
    if (isComplete && reads.every((read) => holds(read.source, read.cell))) pending.push(...reads);
    else origins.push(each);
  }
  return origins;
}

/** The first and last position behind some cells, along each of an input's axes; null if none. */
function fieldOf(origins, index) {
  const fields = origins
    .map(({ source, cell }) =>
      source.fields[index]?.extents.map((extent, axis) => {
        const pairs = storedIntegers(extent);
        const at = Math.min(2 * (cell[axis] - source.start[axis]), pairs.length - 2);
        return [pairs[at], pairs[at + 1]];
      }),
    )
    .filter((ends) => ends?.every(([first, last]) => first <= last));
  const joint = (a, b) => AXES.map((n) => [Math.min(a[n][0], b[n][0]), Math.max(a[n][1], b[n][1])]);
  return fields.length ? fields.reduce(joint) : null;
}

/** Light up what lies behind the picked cell. */
function showField(layer, origins, index) {
  const [input, ends] = [layers[inputs[index].layer], fieldOf(origins, index)];
  drawInput(partOf(index, "field-map"), index, (height, width) => {
    if (ends && !input.dims) return [];
    if (!ends || sliceOf(index) < ends[0][0] || sliceOf(index) > ends[0][1])
      return [box("shade", 0, 0, height, width)];
    const [[top, bottom], [left, right]] = [1, 2].map((axis) =>
      ends[axis].map((at) => nearestHeld(input, axis, at) - input.start[axis]),
    );
    return spotlight(height, width, [left, top, right + 1, bottom + 1]);
  });
  partOf(index, "field-note").textContent = fieldNote(layer.fields[index], input, ends);
}

function fieldNote(field, input, ends) {
  if (!field) return "The layer does not depend on this input.";
  if (!ends) return "This cell sees nothing of this input.";
  if (!input.dims) return "The layer depends on this vector.";
  const seen = namedAxes(input).map(([axis, name]) => {
    const [first, last] = ends[axis].map(whole);
    return first === last ? `${name} ${first}` : `${name}s ${first} to ${last}`;
  });
  const listed = new Intl.ListFormat("en-GB").format(seen);
  const isAll = ends.every(([first, last], axis) => !first && last === input.size[axis] - 1);
  return sentences(
    !field.covers && `The layer's field is ${field.size.map(whole).join("×")}.`,
    isAll ? "This cell may see all of the input." : `This cell sees nothing outside ${listed}.`,
  );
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
  inputs.forEach(({ layer, note }, index) => {
    const [input, slider] = [layers[layer], partOf(index, "slice")];
    [slider.min, slider.max] = [input.start[0], lastHeld(input, 0)];
    slider.value = input.start[0] + (input.held[0] >> 1);
    slider.parentNode.hidden = !isVolume(input);
    const segment =
      segmentNote(input) &&
      `The network ran on the whole input; the page holds ${segmentNote(input)}.`;
    partOf(index, "input-note").textContent = sentences(segment, note);
  });
}
