// Pictures: feature maps, the window on them, and filters.

const MOST_NUMBERED = 10; // cells a side, up to which a map shows its numbers
const MOST_RULED = 40;

const shape = (tag, attributes, text = []) =>
  element(tag, attributes, text, "http://www.w3.org/2000/svg");
const box = (kind, y, x, height, width) => shape("rect", { class: kind, x, y, width, height });
const outline = (...place) => [box("halo", ...place), box("pick", ...place)];

/** Shade all of a picture but a rectangle. */
function spotlight(height, width, [left, top, right, bottom]) {
  const hole = `M${left} ${top}H${right}V${bottom}H${left}z`;
  return [
    shape("path", { class: "shade", d: `M0 0h${width}v${height}H0z${hole}` }),
    shape("path", { class: "field", d: hole }),
  ];
}

/** A data URL. `colorAt(cell)` gives red, green, blue and perhaps opacity. */
function picture(height, width, colorAt) {
  const canvas = element("canvas", { width, height });
  const pixels = new ImageData(width, height);
  pixels.data.fill(255);
  for (let cell = 0; cell < height * width; cell++) pixels.data.set(colorAt(cell), 4 * cell);
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas.toDataURL();
}

/** Replace a figure's drawing, and the labels under it, which only a plot has. */
function fill(svg, viewBox, parts, labels = []) {
  svg.setAttribute("viewBox", viewBox.join(" "));
  svg.setAttribute("preserveAspectRatio", labels.length ? "none" : "xMidYMid");
  svg.replaceChildren(...parts);
  svg.parentNode.classList.toggle("plot", labels.length > 0);
  svg.nextElementSibling.replaceChildren(...labels.map((text) => element("span", {}, text)));
}

const pictures = new Map(); // so that stepping the window draws no map again

/** `scale` holds the values whose peak gets the strongest colour. */
function mapPicture({ values, height, width, scale = values }) {
  const key = values.buffer === store.buffer && `${values.byteOffset} ${values.length}`;
  if (!key || !pictures.has(key)) {
    const most = peak(scale);
    const colorAt = (cell) =>
      cell < values.length ? diverging(values[cell] / most) : [0, 0, 0, 0];
    pictures.set(key, picture(height, width, colorAt));
  }
  return pictures.get(key);
}

/** A layer as the page lays it out: a slice of a channel, or all the units of a one-cell layer. */
function sheet(layer, channel, slice) {
  if (!isOneCell(layer)) {
    const [scale, [, height, width]] = [featureMap(layer, channel), layer.held];
    const first = (slice - layer.start[0]) * height * width;
    return { values: scale.subarray(first, first + height * width), height, width, scale };
  }
  const values = stored(layer.maps);
  const width =
    values.length <= 10 ? Math.min(values.length, 5) : Math.ceil(Math.sqrt(values.length));
  return { values, height: Math.ceil(values.length / width), width };
}

/** The row and column of a cell on its sheet or plot. */
function placeOn(layer, channel, cell) {
  if (!isOneCell(layer)) return [cell[1], cell[2] - layer.start[2]];
  const [slot, { width }] = [layer.channels.indexOf(channel), sheet(layer)];
  return [Math.floor(slot / width), slot % width];
}

/** The map that holds the first of some cells, with those marked. `view` is the part to plot. */
function drawCells(svg, layer, marked, view) {
  const [{ channel, cell }] = marked;
  const overlay = marked
    .filter((each) => each.cell[0] === cell[0])
    .flatMap((each) => outline(...placeOn(layer, each.channel, each.cell), 1, 1));
  if (isSignal(layer)) drawSignal(svg, layer, channel, overlay, view);
  else drawSheet(svg, sheet(layer, channel, cell[0]), overlay);
}

/** A ring round a cell, large enough to find on a large map. */
function ring(source, [, row, column]) {
  const x = column - source.start[2];
  if (isSignal(source)) return [box("winner", 0, x, 1, 1)];
  const place = {
    cx: x + 0.5,
    cy: row + 0.5,
    r: Math.max(0.46, Math.max(...source.size.slice(1)) / 70),
  };
  return [
    shape("circle", { class: "halo", ...place }),
    shape("circle", { class: "winner", ...place }),
  ];
}

/** Draw a sheet in units of one cell, inside `margins` of padding: top, left, bottom, right.
 *  `room` is left empty below and to the right of those. */
function drawSheet(svg, map, overlay, margins = [0, 0, 0, 0], room = [0, 0]) {
  const { values, height, width, scale = values } = map;
  const [top, left, bottom, right] = margins;
  const [fullHeight, fullWidth] = [top + height + bottom, left + width + right];
  const parts = margins.some(Boolean) ? [box("padding", -top, -left, fullHeight, fullWidth)] : [];
  parts.push(shape("image", { href: mapPicture(map), width, height }));
  const side = Math.max(fullHeight, fullWidth);
  if (side <= MOST_RULED) {
    const rows = range(fullHeight + 1).map((row) => `M${-left} ${row - top}h${fullWidth}`);
    const columns = range(fullWidth + 1).map((column) => `M${column - left} ${-top}v${fullHeight}`);
    parts.push(shape("path", { class: "grid", d: [...rows, ...columns].join("") }));
  }
  if (side <= MOST_NUMBERED) {
    const most = peak(scale);
    values.forEach((value, cell) => {
      // Browsers do not draw fonts this small, so the text is scaled instead.
      const place = `translate(${(cell % width) + 0.5} ${Math.floor(cell / width) + 0.5})`;
      const text = format(value, side > 5 ? 2 : 3);
      const transform = `${place} scale(${Math.min(0.024, side / 130, 0.1 / text.length)})`;
      const ink = Math.abs(value) > 0.8 * most ? "#fff" : "#111";
      parts.push(shape("text", { transform, fill: ink }, text));
    });
  }
  fill(svg, [-left, -top, fullWidth + room[1], fullHeight + room[0]], [...parts, ...overlay]);
}

/** The window, and where it was a step before; or the cells that stamp onto this one. */
function windowMarks({ arithmetic }, source, [, row, column]) {
  const origin = source.start[2];
  const marks = (mark) =>
    taps(arithmetic, 1, row).flatMap((y) => taps(arithmetic, 2, column).flatMap((x) => mark(y, x)));
  if (arithmetic.kind === "transposed") {
    const isRead = (y, x) => !isPadding(source, 1, y) && !isPadding(source, 2, x);
    return marks((y, x) => (isRead(y, x) ? outline(y, x - origin, 1, 1) : []));
  }
  const [, down, across] = arithmetic.slides;
  const [[top, bottom], [left, right]] = [span(arithmetic, 1, row), span(arithmetic, 2, column)];
  const size = [bottom - top + 1, right - left + 1];
  const dilated = down.dilation > 1 || across.dilation > 1;
  return [
    ...(column > 0 ? [box("before", top, left - origin - across.stride, ...size)] : []),
    ...outline(top, left - origin, ...size),
    ...(dilated ? marks((y, x) => box("tap", y, x - origin, 1, 1)) : []),
  ];
}

/** The input slice to show under a window: the middle one of those that it reads. */
function sliceUnder({ arithmetic }, source, [slice]) {
  const read = taps(arithmetic, 0, slice).filter((at) => !isPadding(source, 0, at));
  return nearestHeld(source, 0, read[read.length >> 1] ?? span(arithmetic, 0, slice)[0]);
}

/** The layer's input with its padding, the window, and any `winner` in it. */
function drawWindow(svg, layer, { plane, cell, view, slice, winner }) {
  const { arithmetic } = layer;
  const [source] = layer.sources;
  const overlay = [...windowMarks(layer, source, cell), ...(winner ? ring(source, winner) : [])];
  const [[top, bottom, below], [left, right, beyond]] = [1, 2].map((axis) => {
    const { before, after } = arithmetic.slides[axis];
    return arithmetic.kind === "transposed" ? [0, 0, 0] : [before, after, overhang(layer, axis)];
  });
  if (isSignal(source)) {
    const ends = [-left, source.size[2] - 1 + right];
    const [first, last] = span(arithmetic, 2, ...view).map((at) => clamp(at, ...ends));
    const toTheEnd = view[1] === layer.size[2] - 1;
    return drawSignal(svg, source, plane, overlay, [first, toTheEnd ? ends[1] : last]);
  }
  const [, height, width] = source.size;
  const map = isOneCell(source)
    ? { values: featureMap(source, plane), height, width }
    : sheet(source, plane, slice);
  drawSheet(svg, map, overlay, [top, left, bottom, right], [below, beyond]);
}

const tileImage = (kind, src, coarse = true) =>
  element("img", { src, alt: "", class: `${kind} ${coarse ? "coarse" : ""}` });

/** Where a filter keeps its weights for red, green and blue; null unless it reads all three. */
function colourPlanes({ sources: [source] }, { reads }) {
  const names = reads.map((read) => source.names[read]);
  const planes = ["red", "green", "blue"].map((name) => names.indexOf(name));
  return source.dims === 2 && !planes.includes(-1) ? planes : null;
}

/** A filter's weights for one input channel, slice under slice; in colour if it reads colours. */
function filterFigure(layer, filter, plane) {
  const { slides } = layer.arithmetic;
  const [height, width] = [slides[0].size * slides[1].size, slides[2].size];
  const [weights, area] = [stored(filter.weights), height * width];
  const colours = colourPlanes(layer, filter);
  if (colours) {
    const most = peak(weights);
    const colorAt = (cell) => colours.map((c) => 128 + (127 * weights[c * area + cell]) / most);
    return tileImage("filter", picture(height, width, colorAt));
  }
  const slot = Math.max(filter.reads.indexOf(plane), 0);
  const values = weights.subarray(slot * area, (slot + 1) * area);
  if (layer.dims !== 1) return tileImage("filter", mapPicture({ values, height, width }));
  const frame = { class: "filter", viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none" };
  return shape("svg", frame, plot([values], 0, width < 4).parts);
}
