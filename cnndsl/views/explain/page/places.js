// Where the picked layer stands: in the diagram, in the source, and in the page's address.

/** `keepsSource` leaves the source unscrolled, so that a link stays under the pointer. */
function showPlace(layer, keepsSource = false) {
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
    if (depth === 0 && !keepsSource) {
      reveal(byId("source"), link);
      makeTabStop(byId("source"), link);
    }
  }
}

/** Scroll only the panel, where scrollIntoView would also move the page. */
function reveal(panel, target) {
  const [outer, inner] = [panel, target].map((each) => each.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    panel.scrollTop += inner.top - outer.top + (inner.height - outer.height) / 2;
  }
  if (inner.left < outer.left || inner.right > outer.right) {
    panel.scrollLeft += inner.left - outer.left + (inner.width - outer.width) / 2;
  }
}

const addressOf = (layer) => `#${encodeURIComponent(layer.name)}`;

/** The layer that the address names, as in `page.html#conv1`; or else the first with a window. */
function linkedLayer() {
  const name = new URLSearchParams(
    `n=${location.hash.slice(1).replace(/[+&]/g, encodeURIComponent)}`,
  ).get("n");
  const index = layers.findIndex((layer) => layer.name === name);
  byId("link-note").textContent = name && index < 0 ? `This network has no layer “${name}”.` : "";
  return index < 0 ? Math.max(layers.findIndex(hasWindow), 0) : index;
}

// A group of buttons or links is one Tab stop, and the arrow keys move within it.

const itemsOf = (group) => [...group.querySelectorAll("button, a")];

function makeTabStop(group, item) {
  for (const each of itemsOf(group)) each.tabIndex = each === item ? 0 : -1;
}

function markPressed(group, value) {
  const items = itemsOf(group);
  const pressed = items.find((item) => Number(item.value) === value);
  for (const item of items) item.setAttribute("aria-pressed", item === pressed);
  makeTabStop(group, pressed ?? items[0]);
  if (pressed) reveal(group, pressed);
}

function moveInGroup(event) {
  const items = itemsOf(event.currentTarget);
  const isLink = event.target.matches("a");
  const across = isLink ? 1 : items.filter((each) => each.offsetTop === items[0].offsetTop).length;
  const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across };
  const move = { ...moves, Home: -Infinity, End: Infinity }[event.key];
  if (!move || !items.length || event.altKey) return;
  event.preventDefault();
  const next = items[clamp(items.indexOf(event.target) + move, 0, items.length - 1)];
  makeTabStop(event.currentTarget, next);
  next.focus();
  if (!isLink) next.click();
}
