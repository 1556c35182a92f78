// What the network says of the sample: classes, or a picture of its mask or boxes.

const MOST_IN_ORDER = 12; // units; more are listed from the likeliest down

/** A line of a list, with a bar for its share. */
const bar = (tag, attributes, share, ...parts) =>
  element(tag, { ...attributes, class: "bar", style: `--share: ${100 * share}%` }, [
    ...parts.map((each) => element("span", {}, each)),
    element("span", {}, percent(share)),
  ]);

function showAnswer() {
  const named = classes.filter((each) => each.label !== null);
  byId("classes").replaceChildren(
    ...named.map(({ label, probability }, value) => bar("button", { value }, probability, label)),
  );
  showClass(0);
  if (!overlay) return;
  const { rows, confidence, ownSize } = overlay;
  const swatch = (tint) => element("i", { class: "swatch", style: `background: ${tint}` });
  byId("found").replaceChildren(
    ...rows.map(({ label, share, tint, box }, value) =>
      box
        ? bar("button", { value }, share, label)
        : bar("div", {}, share, tint ? [swatch(tint), label] : label),
    ),
  );
  showBox(null);
  const count = rows.filter((row) => row.box).length;
  byId("found-note").textContent = sentences(
    count < rows.length && "Each percentage is that class's share of the mask.",
    confidence !== null && `Boxes that score ${percent(confidence)} or more: ${count}.`,
    ownSize && `This answer is for the sample at its own size, ${ownSize}.`,
  );
}

/** The answer's picture, with one box lit up, or none. */
function showBox(index) {
  const { picture: href, size, rows } = overlay;
  picked.box = index;
  markPressed(byId("found"), index);
  for (const svg of document.querySelectorAll(".overlay")) {
    const [width, height] = size;
    const light = index === null ? [] : spotlight(height, width, rows[index].box);
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.replaceChildren(shape("image", { href, width, height }), ...light);
  }
}

function showClass(rank) {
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

/** A layer of class scores is a list, in place of a map. */
function showUnits({ chances, channels, names, maps }) {
  byId("units").hidden = !chances;
  byId("output-map").toggleAttribute("hidden", Boolean(chances));
  const slots = range(chances ? channels.length : 0);
  if (slots.length > MOST_IN_ORDER) slots.sort((a, b) => stored(maps)[b] - stored(maps)[a]);
  byId("units").replaceChildren(
    ...slots.map((slot) => {
      const [value, share] = [channels[slot], stored(chances.values)[slot]];
      const name =
        names[value] === `class ${value}` ? names[value] : `${value} ${names[value] ?? ""}`;
      return bar("button", { value, title: name }, share, name, format(stored(maps)[slot], 3));
    }),
  );
}

/** The step from the picked unit's score to its percentage. */
function chanceTerms({ chances, channels, channelCount, names }, unit, score) {
  const [shift, sum] = stored(chances.sum);
  const power = [term(score, "score"), ...(shift ? [" − ", term(shift, "top score")] : [])];
  const steps = {
    softmax: ["Softmax: exp(", ...power, ") ÷ ", term(sum, `sum for all ${whole(channelCount)}`)],
    sigmoid: ["Sigmoid: 1 ÷ (1 + exp(−(", term(score, "score"), ")))"],
    none: [term(score, "probability")],
  };
  const share = percent(stored(chances.values)[channels.indexOf(unit)]);
  const lead = steps[chances.rule] ?? ["In the end, its class has"];
  return [...lead, chances.rule ? " ≈ " : " ", term(share, names[unit] ?? `class ${unit}`)];
}
