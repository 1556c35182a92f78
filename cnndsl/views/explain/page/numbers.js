// The packed numbers, and how they are shown as text and as colour.

const byId = (id) => document.getElementById(id);
const { inputs, layers, classes, overlay } = JSON.parse(byId("data").textContent);

const store = (() => {
  const text = atob(byId("numbers").textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Float32Array(bytes.buffer);
})();

const stored = ([start, end]) => store.subarray(start, end);
const storedIntegers = ([start, end]) => new Int32Array(store.buffer, 4 * start, end - start);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const total = (values) => values.reduce((sum, value) => sum + value, 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const whole = (number) => number.toLocaleString("en").replace("-", "−");
const joined = (...words) => words.filter(Boolean).join(", ");
const sentences = (...texts) => texts.filter(Boolean).join(" ");
const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** Of some items, the first for which `measure` is greatest. */
function best(items, measure) {
  const sizes = items.map((item) => measure(item) || 0);
  return items[sizes.indexOf(Math.max(...sizes))];
}

/** The largest size of any finite value, which is drawn in the strongest colour. */
function peak(values) {
  return (
    values.reduce((most, v) => (Number.isFinite(v) ? Math.max(most, Math.abs(v)) : most), 0) || 1
  );
}

/** To `digits` significant digits, with whole numbers in full. */
function format(value, digits = 4) {
  const size = Math.abs(value);
  let text;
  if (!Number.isFinite(value) || value === 0) text = String(value);
  else if (size >= 1e6 || size < 1e-3) text = value.toExponential(Math.max(digits - 2, 0));
  else if (size >= 10 ** digits) text = value.toFixed(0);
  else text = String(Number(value.toPrecision(digits)));
  return text.replace(/^-/, "−");
}

/** Blue through white to orange, for a share from -1 to 1. */
function diverging(share) {
  const full = share < 0 ? [0, 100, 170] : [205, 80, 0];
  const strength = Math.min(Math.abs(share), 1) || 0;
  return full.map((level) => Math.round(255 + (level - 255) * strength));
}

/** An element. Text is only ever added as text, never parsed as HTML. */
function element(tag, attributes = {}, children = [], namespace = "http://www.w3.org/1999/xhtml") {
  const made = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...[children].flat());
  return made;
}
