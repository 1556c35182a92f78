// The controls, and the start.

const PLAY_INTERVAL = 350; // milliseconds

function listen(id, type, selector, act) {
  byId(id).addEventListener(type, (event) => {
    const target = event.target.closest(selector);
    if (target) act(target, event);
  });
}

listen("layer", "change", "select", (select) => goTo(Number(select.value)));
listen("previous-layer", "click", "button", () => goTo(picked.layer - 1));
listen("next-layer", "click", "button", () => goTo(picked.layer + 1));
listen("plane", "change", "select", (select) => pickPlane(Number(select.value)));
listen("units", "click", "button", (button) => pickChannel(Number(button.value)));
listen("tiles", "click", "button", (button, { target, offsetX }) => {
  // A signal's strip also picks the position under the pointer.
  if (isSignal(current()) && target.matches(".map"))
    pickOnSheet(0, Math.floor((offsetX / target.clientWidth) * current().held[2]));
  pickChannel(Number(button.value));
});
listen("classes", "click", "button", (button) => pickClass(Number(button.value)));
listen("found", "click", "button", (button) => pickBox(Number(button.value)));
listen("step", "click", "button", () => step(1));
listen("step-back", "click", "button", () => step(-1));
for (const type of ["input", "change"])
  listen("place", type, "input", (input) => {
    // A number that is still being typed may lie outside the map.
    if (type === "change" || (input.value && input.validity.valid))
      pickAlong(Number(input.dataset.axis), Math.floor(input.value));
  });
listen("inputs", "input", ".slice", (slider) => {
  const input = layers[inputs[slider.dataset.input].layer];
  pickAlong(0, rescale(Number(slider.value), 0, input, current()));
});
listen("diagram", "click", "[data-layer]", (cell) =>
  goTo(layers.findIndex((each) => each.name === cell.dataset.layer)),
);

// A stage in a block or loop stands for several layers; each click goes on to the next.
listen("source", "click", "a", (link, event) => {
  event.preventDefault();
  const order = range(layers.length).map((offset) => (picked.layer + 1 + offset) % layers.length);
  goTo(
    order.find((index) => layers[index].marks.includes(Number(link.dataset.mark))),
    true,
  );
  makeTabStop(byId("source"), link);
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
  if (move && !event.metaKey) goTo(picked.layer + move);
});
for (const group of document.querySelectorAll(".group"))
  group.addEventListener("keydown", moveInGroup);
for (const id of ["diagram-card", "source-card"])
  listen(id, "toggle", "*", () => showPlace(current()));
addEventListener("hashchange", () => pickLayer(linkedLayer()));

byId("layer").replaceChildren(
  ...layers.map(({ name, shapeText }, value) =>
    element("option", { value }, `${name}  ·  ${shapeText}`),
  ),
);
picked.cell = middleOf(layers[0]);
prepareInputs();
showAnswer();
pickLayer(linkedLayer());
