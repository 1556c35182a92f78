// Signals as line plots. A position is one unit wide and the plot one unit high, so that the
// boxes that mark cells and windows on a map fit a plot too.

const MOST_PLOTTED = 256; // positions of a layer's output at once
const MOST_DOTTED = 160;
const LINE_COLORS = ["#0b62a4", "#cd5000", "#009e73", "#cc79a7", "#52606d", "#b8a000"];

/** Lines for several series on one scale, which takes in zero. The first value is at `left`.
 *  Values that are `apart`, and no signal, each get a stem of their own. */
function plot(series, left = 0, dotted = false, apart = false) {
  const finite = series.flatMap((values) => [...values].filter(Number.isFinite));
  const [low, high] = [Math.min, Math.max].map((pick) => finite.reduce((a, b) => pick(a, b), 0));
  const height = (value) => 0.93 - (0.86 * (value - low)) / (high - low || 1);
  const lines = series.flatMap((values, index) => {
    const points = [...values].flatMap((value, at) =>
      Number.isFinite(value) ? [`${left + at + 0.5} ${height(value).toFixed(4)}`] : [],
    );
    const path = (kind, d) => shape("path", { class: kind, stroke: LINE_COLORS[index], d });
    const fromEach = (move) => points.map((point) => `M${point}${move}`).join("");
    const joining = points.length ? `M${points.join("L")}` : "";
    const line = path("line", apart ? fromEach(`V${height(0)}`) : joining);
    return dotted ? [line, path("dots", fromEach("h0"))] : [line];
  });
  const zero = shape("path", { class: "zero", d: `M${left} ${height(0)}h${series[0].length}` });
  return { parts: [zero, ...lines], low, high };
}

/** Draw one channel from position `first` to `last`, which lie outside it where it is padded. */
function drawSignal(svg, layer, channel, overlay, [first, last]) {
  const [origin, length] = [layer.start[2], layer.size[2]];
  const [from, to] = [first, last].map((at) => nearestHeld(layer, 2, at));
  const values = featureMap(layer, channel).subarray(from - origin, to - origin + 1);
  const dotted = values.length <= MOST_DOTTED;
  const isFromSignal = inputs.some((each, at) => layer.fields[at] && layers[each.layer].dims === 1);
  const { parts, low, high } = plot([values], from - origin, dotted, !isFromSignal);
  const [before, after] = [from === 0 ? -first : 0, to === length - 1 ? last - to : 0];
  const padding = [
    box("padding", 0, from - origin - before, 1, before),
    box("padding", 0, to - origin + 1, 1, after),
  ];
  const view = [from - origin - before, 0, before + values.length + after, 1];
  const scale = `scale ${format(low, 3)} to ${format(high, 3)}`;
  const labels = [whole(from - before), scale, whole(to + after)];
  fill(svg, view, [...padding, ...parts, ...overlay], labels);
}

/** The first and last position to plot: as `before`, unless the picked one has left that view. */
function viewAround(layer, position, before) {
  if (before && position >= before[0] && position <= before[1]) return before;
  const count = Math.min(layer.held[2], MOST_PLOTTED);
  const first = clamp(position - (count >> 1), layer.start[2], lastHeld(layer, 2) - count + 1);
  return [first, first + count - 1];
}
