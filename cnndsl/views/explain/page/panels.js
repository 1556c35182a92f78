// The parts of the page that follow the picked layer, channel and cell.

function showOutput(layer) {
  const { channel, cell, view } = picked;
  drawCells(byId("output-map"), layer, [{ channel, cell }], view);
  const slice = isVolume(layer) && `slice ${cell[0]}`;
  const names = [slice, channelName(layer, channel), layer.rowNames?.[cell[2]]];
  byId("output-caption").textContent = joined("Output", ...names);
}

/** The input under the window, or a map for each input and channel that the value `reads`. */
function showSources(layer, { reads = [], winner }) {
  const { plane, cell, view } = picked;
  const maps = Map.groupBy(
    reads.filter((read) => read.value !== undefined),
    ({ source, channel }) => `${source.name} ${isOneCell(source) || channel}`,
  );
  const shown = [...maps.values()].slice(0, layer.arithmetic ? 1 : 3);
  const [source] = layer.sources;
  [...byId("sources").children].forEach((figure, index) => {
    const svg = figure.querySelector("svg");
    let caption;
    if (!index && hasWindow(layer) && featureMap(source, plane)) {
      const slice = winner?.[0] ?? sliceUnder(layer, source, cell);
      drawWindow(svg, layer, { plane, cell, view, slice, winner });
      const channel = byId("plane").hidden && !isOneCell(source) && channelName(source, plane);
      caption = joined("Input", isVolume(source) && `slice ${slice}`, channel);
    } else if (shown[index]) {
      const [{ source, channel, cell }] = shown[index];
      const isAlike = source.size[2] === layer.size[2] && source.start[2] === layer.start[2];
      drawCells(svg, source, shown[index], viewAround(source, cell[2], isAlike && view));
      caption = joined(
        layer.sources[1] || layer.given ? source.name : "Input",
        isVolume(source) && `slice ${cell[0]}`,
        isOneCell(source) ? keptNote(source) : channelName(source, channel),
      );
    }
    figure.hidden = !caption;
    figure.querySelector("span").textContent = caption ?? "";
  });
}

function sizeRule({ kind, slides }) {
  const padding = slides.every((it) => it.before === it.after) ? "2×padding" : "both paddings";
  if (kind === "transposed") return `Size = (input − 1) × stride − ${padding} + window`;
  return `Size = ${slides[2].ceil ? "ceil" : "floor"}((input + ${padding} − window) / stride) + 1`;
}

function showFacts(layer) {
  byId("layer").value = picked.layer;
  byId("previous-layer").disabled = layer === layers[0];
  byId("next-layer").disabled = layer === layers.at(-1);
  byId("layer-title").textContent = layer.title;
  byId("layer-doc").replaceChildren(
    ...layer.doc.split("`").map((text, index) => (index % 2 ? element("code", {}, text) : text)),
  );
  const inputs = layer.inputs.map((index) => layers[index].shapeText).join(", ");
  const formula = layer.formulas.join(", ").replaceAll("*", "×").replaceAll("-", "−");
  const facts = [
    ["Shape", inputs ? `${inputs} → ${layer.shapeText}` : layer.shapeText],
    [hasWindow(layer) ? sizeRule(layer.arithmetic) : "Size", formula],
    [
      "Parameters",
      layer.shares ? `shared with ${layer.shares}` : layer.params && whole(layer.params),
    ],
    ["Multiply-adds", layer.macs && whole(layer.macs)],
    ["On this page", joined(keptNote(layer), segmentNote(layer))],
  ];
  byId("facts").replaceChildren(
    ...facts
      .filter(([, text]) => text)
      .map(([name, text]) =>
        element("div", {}, [element("dt", {}, name), element("dd", {}, text)]),
      ),
  );
  const axes = isOneCell(layer) ? [] : namedAxes(layer);
  byId("place").replaceChildren(
    ...axes.map(([axis, name]) => {
      const bounds = { min: layer.start[axis], max: lastHeld(layer, axis) };
      const input = element("input", { id: name, type: "number", "data-axis": axis, ...bounds });
      return element("label", {}, [`${name} `, input]);
    }),
  );
  byId("stepper").hidden = isOneCell(layer) && layer.channels.length === 1;
  byId("window-note").textContent = sentences(
    hasWindow(layer) && windowNote(layer),
    (layer.isCandidates || layer.rowNames) &&
      "Each candidate is a box. The answer drops low scores, and the weaker of two that overlap.",
  );
}

function windowNote(layer) {
  const { kind, slides, countPad } = layer.arithmetic;
  if (kind === "transposed")
    return "Each input cell stamps the filter onto the output. The marked ones reach the picked cell.";
  const moves = namedAxes(layer)
    .filter(([axis]) => layer.size[axis] > 1)
    .map(([axis, name]) => `${slides[axis].stride} ${name}${slides[axis].stride > 1 ? "s" : ""}`);
  const padding = { max: "never wins", average: countPad ? "counts as 0" : "does not count" };
  return sentences(
    moves.length
      ? `The window moves ${moves.join(" or ")} at a step.`
      : "The window has just one place.",
    layer.size[2] > 1 && "A dashed box is its previous place.",
    slides.some((slide) => slide.before || slide.after)
      ? `The grey border is padding, which ${padding[kind] ?? "counts as 0"}.`
      : "There is no padding.",
    AXES.some((axis) => overhang(layer, axis)) &&
      "The last window hangs over the edge, and what is empty there does not count.",
    slides.some((slide) => slide.dilation > 1) &&
      "It reads only the boxed cells, and skips the rest.",
    kind === "max" && "The ring marks the largest value.",
  );
}

function keptNote(layer) {
  const [kept, all] = [layer.channels.length, layer.channelCount];
  return kept < all
    ? `${kept} of the ${whole(all)} ${isOneCell(layer) ? "units" : "channels"}`
    : "";
}

/** A tile for each channel: its filter, and the map that it gives at the picked slice. */
function showTiles(layer) {
  const filters = layer.arithmetic?.filters?.filter((filter) => filter.reads.length) ?? [];
  const channels = new Set([...layer.channels, ...filters.map((filter) => filter.channel)]);
  const hadFocus = byId("tiles").contains(document.activeElement);
  byId("tiles-part").hidden = isOneCell(layer);
  byId("tiles-part").dataset.dims = layer.dims;
  const plane = filters[0] && layer.arithmetic.depth > 1 && !colourPlanes(layer, filters[0]);
  const isCommon = filters.every((filter) => filter.reads.includes(picked.plane));
  const which = isCommon ? `input channel ${picked.plane}` : "one input channel of each";
  byId("tiles-caption").textContent = filters.length
    ? `Filters${plane ? ` (${which})` : ""} and maps`
    : layer.rowNames
      ? "Candidates"
      : "Feature maps";
  byId("tiles").replaceChildren(
    ...(isOneCell(layer) ? [] : [...channels]).map((value) => {
      const filter = filters.find((each) => each.channel === value);
      const map = layer.channels.includes(value) && sheet(layer, value, picked.cell[0]);
      const title = channelName(layer, value);
      return element("button", { value, title, "aria-label": title }, [
        ...(filter ? [filterFigure(layer, filter, picked.plane)] : []),
        ...(map ? [tileImage("map", mapPicture(map), map.width < 64 || isSignal(layer))] : []),
        element("span", {}, layer.names[value] ?? String(value)),
      ]);
    }),
  );
  markPressed(byId("tiles"), picked.channel);
  if (hadFocus) byId("tiles").querySelector('[aria-pressed="true"]')?.focus();
}
