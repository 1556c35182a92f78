// The parts of the page that follow the picked layer, channel and class.

function showOutput(layer) {
  const { channel, cell, view } = picked;
  drawCell(byId("output-map"), layer, channel, cell, view);
  const unit = `${isOneCell(layer) ? "unit" : "channel"} ${channel}`;
  byId("output-caption").textContent = joined(
    "Output",
    isVolume(layer) && `slice ${cell[0]}`,
    unit,
  );
  byId("output-map").parentNode.classList.toggle("plot", isSignal(layer));
}

function showInput(layer) {
  const { channel, plane, cell, view } = picked;
  const [svg, source] = [byId("input-map"), layers[layer.inputs[0]]];
  const held = source && featureMap(source, plane);
  byId("input-figure").hidden = !held || !(hasWindow(layer) || holdsAlike(source, layer, cell));
  if (byId("input-figure").hidden) return;
  svg.parentNode.classList.toggle("plot", isSignal(source));
  const slice = hasWindow(layer) ? sliceUnder(layer, source, cell) : cell[0];
  byId("input-caption").textContent = joined(
    "Input",
    isVolume(source) && `slice ${slice}`,
    byId("plane").hidden && !isOneCell(source) && `channel ${plane}`,
  );
  if (hasWindow(layer)) drawWindow(svg, layer, plane, cell, view);
  else drawCell(svg, source, channel, cell, view);
}

function showFacts(layer) {
  byId("layer").value = picked.layer;
  byId("layer-title").textContent = layer.title;
  byId("layer-doc").textContent = layer.doc;
  const inputs = layer.inputs.map((index) => layers[index].shapeText).join(", ");
  const formula = layer.formulas.join(", ").replaceAll("*", "×").replaceAll("-", "−");
  const rule =
    layer.arithmetic?.kind === "stamp"
      ? "(input − 1) × stride − 2×padding + window"
      : "(input + 2×padding − window) / stride + 1";
  const facts = [
    ["Shape", inputs ? `${inputs} → ${layer.shapeText}` : layer.shapeText],
    [`Size = ${rule}`, formula],
    [
      "Parameters",
      layer.shares ? `shared with ${layer.shares}` : layer.params && whole(layer.params),
    ],
    ["Multiply-adds", layer.macs && whole(layer.macs)],
    ["On this page", stretchNote(layer)],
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
  byId("window-note").textContent = isOneCell(layer) ? keptNote(layer, "units") : windowNote(layer);
}

function windowNote(layer) {
  if (!hasWindow(layer)) return "";
  const { kind, slides } = layer.arithmetic;
  if (kind === "stamp")
    return "Each input cell stamps the filter onto the output. The marked ones reach the picked cell.";
  const padded = slides.some((slide) => slide.before || slide.after);
  const padding = padded ? "The grey border is padding." : "There is no padding.";
  return `Each step moves the window by its stride, ${slides[2].stride}, from the dashed place. ${padding}`;
}

function keptNote(layer, noun) {
  const [kept, all] = [layer.channels.length, layer.channelCount];
  return kept < all ? `${kept} of the ${whole(all)} ${noun}` : "";
}

/** Mark the layer in the diagram, and its stage and the calls around it in the source. */
function showPlace(layer) {
  const cell = [...byId("diagram").querySelectorAll("[data-layer]")].find(
    (each) => each.dataset.layer === layer.name,
  );
  const ring = shape("path", { class: "current", d: cell.getAttribute("d") });
  byId("diagram").querySelector(".current")?.remove();
  cell.parentNode.append(ring);
  reveal(byId("diagram"), ring);
  for (const link of byId("source").querySelectorAll("a")) {
    const depth = layer.marks.indexOf(Number(link.dataset.mark));
    link.className = depth === 0 ? "current" : depth > 0 ? "caller" : "";
    if (depth === 0) reveal(byId("source"), link);
  }
}

/** Scroll only the panel, where scrollIntoView would also move the page. */
function reveal(panel, target) {
  const [outer, inner] = [panel, target].map((each) => each.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    panel.scrollTop += inner.top - outer.top - outer.height / 2;
  }
  if (inner.left < outer.left || inner.right > outer.right) {
    panel.scrollLeft += inner.left - outer.left + (inner.width - outer.width) / 2;
  }
}

const tile = (channel, figure, label) =>
  element("button", { value: channel, "aria-label": label, title: label }, [
    figure,
    String(channel),
  ]);

function markPressed(parent, value) {
  for (const button of parent.children)
    button.setAttribute("aria-pressed", Number(button.value) === value);
}

/** A tile for each channel, at the picked slice; for a signal, a strip. */
function showFeatureMaps(layer) {
  byId("maps-card").hidden = isOneCell(layer);
  byId("maps-card").dataset.dims = layer.dims;
  const slice = isVolume(layer) && `slice ${picked.cell[0]}`;
  byId("maps-note").textContent = joined(slice, keptNote(layer, "channels"), stretchNote(layer));
  byId("feature-maps").replaceChildren(
    ...(isOneCell(layer) ? [] : layer.channels).map((channel) => {
      const map = sheet(layer, channel, picked.cell[0]);
      const image = tileImage(mapPicture(map), map.width < 64 || isSignal(layer));
      return tile(channel, image, `channel ${channel}`);
    }),
  );
  markPressed(byId("feature-maps"), picked.channel);
}

function showFilters(layer) {
  const { arithmetic, channels, dims } = layer;
  const filters = arithmetic?.filters?.filter((filter) => filter.reads.length) ?? [];
  const hadFocus = byId("filters").contains(document.activeElement);
  byId("filters-part").hidden = !filters.length;
  byId("filters-note").textContent =
    arithmetic?.depth > (dims === 2 ? 3 : 1)
      ? `their weights for input channel ${picked.plane}`
      : "";
  byId("filters").replaceChildren(
    ...filters.map((filter) => {
      const figure = filterFigure(layer, filter, picked.plane);
      const button = tile(filter.channel, figure, `filter ${filter.channel}`);
      button.disabled = !channels.includes(filter.channel);
      return button;
    }),
  );
  markPressed(byId("filters"), picked.channel);
  if (hadFocus) byId("filters").querySelector('[aria-pressed="true"]')?.focus();
}

function pickClass(rank) {
  const { heats = [], label, index } = classes[rank] ?? {};
  picked.rank = rank;
  markPressed(byId("classes"), rank);
  inputs.forEach((_, input) => showHeat(heats[input], input));
  const found = heats.filter(Boolean);
  if (!found.length) return;
  const what = label === null ? `the largest output, number ${index},` : `“${label}”`;
  const where = [...new Set(found.map((heat) => layers[heat.layer].name))].join(" and ");
  byId("heat-note").textContent = found.some((heat) => heat.most > 0)
    ? `Grad-CAM is bright where the evidence for ${what} lies in ${where}.`
    : `Grad-CAM finds no evidence for ${what} in ${where}.`;
}

function showClasses() {
  const named = classes.filter((each) => each.label !== null);
  byId("classes-part").hidden = !named.length;
  byId("classes").replaceChildren(
    ...named.map(({ label, probability }, value) => {
      const percent = `${(100 * probability).toFixed(1)}%`;
      const parts = [label, percent].map((text) => element("span", {}, text));
      return element("button", { value, style: `--share: ${percent}` }, parts);
    }),
  );
  pickClass(0);
}
