// How the picked cell got its value. Each function returns the tables to show and the terms that
// lead to the value. The value itself is never computed here: it is the one the backend gave.

const MOST_TAPS_SHOWN = 14; // a side
const MOST_TAPS_IN_A_LINE = 256; // of a signal's window, which scrolls
const MOST_TERMS_SHOWN = 4;
const NOTHING = { tables: [], terms: [] };

const fitsOnPage = ({ dims, arithmetic }) =>
  arithmetic.slides.every(
    ({ size }) => size <= (dims === 1 ? MOST_TAPS_IN_A_LINE : MOST_TAPS_SHOWN),
  );

/** What each depth tap of a volume's window reads, as in "slice 4". Other ranks have one tap. */
function sliceNames({ dims, inputs, arithmetic }, cell) {
  const nothing = arithmetic.kind === "stamp" ? "no slice" : "padding";
  return taps(arithmetic, 0, cell[0]).map((at) =>
    dims < 3 ? "" : isPadding(layers[inputs[0]], 0, at) ? nothing : `slice ${at}`,
  );
}

function convolution(layer, { channel, plane, cell }, value) {
  const { filters, depth, slides, kind } = layer.arithmetic;
  const slot = filters.findIndex((filter) => filter.channel === channel);
  const [slices, height, width] = slides.map((slide) => slide.size);
  const weights = stored(filters[slot].weights);
  const parts = filters[slot].reads.map((read, index) => {
    const sheets = windowValues(layer, read, cell).map((seen, z) => {
      const first = (index * slices + z) * height * width;
      const filter = range(height).map((y) =>
        range(width).map((x) => weights[first + y * width + x]),
      );
      const products = seen.map((line, y) =>
        line.map((each, x) => (each === null ? null : each * filter[y][x])),
      );
      return { seen, filter, products, sum: total(products.flat()) };
    });
    return { read, sheets, sum: total(sheets.map((each) => each.sum)) };
  });

  const shown = parts.find((part) => part.read === plane);
  const blank = kind === "stamp" ? "·" : "0";
  const names = sliceNames(layer, cell);
  const channelName = (read) => (depth > 1 ? `channel ${read}` : "");
  const layout = { 1: "in-one-column", 3: width <= 3 ? "in-one-row" : "" }[layer.dims];
  const tables = (shown && fitsOnPage(layer) ? shown.sheets : []).map((each, z) =>
    equation(
      [
        grid(joined(names[z] || "window", channelName(plane)), each.seen, { blank }),
        sign("×"),
        grid(joined(`filter ${channel}`, names[z] && `depth ${z}`), each.filter),
        sign("="),
        grid("products", each.products, { blank }),
      ],
      layout,
    ),
  );

  const listed = depth <= MOST_TERMS_SHOWN ? parts : parts.filter((part) => part === shown);
  const terms = listed.flatMap((part) =>
    part === shown && tables.length > 1
      ? part.sheets.map((each, z) => [each.sum, joined(names[z], channelName(plane))])
      : [[part.sum, channelName(part.read) || "sum of products"]],
  );
  const bias = layer.arithmetic.bias ? [[stored(layer.arithmetic.bias)[slot], "bias"]] : [];
  const others = depth - listed.length;
  if (others && parts.length === depth) {
    const rest = parts.filter((part) => !listed.includes(part));
    terms.push([total(rest.map((part) => part.sum)), `${others} other channels`]);
  } else if (others) {
    const known = total([...terms, ...bias].map(([each]) => each));
    terms.push([value - known, `${others} other channels, by difference`]);
  }
  return { tables, terms: sumOf([...terms, ...bias]) };
}

function pool(layer, { channel, cell }) {
  const { kind, slides, countPad } = layer.arithmetic;
  const source = layers[layer.inputs[0]];
  if (!featureMap(source, channel)) return NOTHING;
  const seen = windowValues(layer, channel, cell);
  const real = seen.flat(2).filter((each) => each !== null);
  const names = sliceNames(layer, cell);
  const tables = (options) =>
    fitsOnPage(layer) && (layer.dims > 1 || slides[2].size <= MOST_TAPS_SHOWN)
      ? [equation(seen.map((rows, z) => grid(names[z] || "window", rows, options)))]
      : [];
  if (kind === "max") {
    const winner = real.reduce((most, each) => Math.max(most, each), -Infinity);
    return {
      tables: tables({ blank: "·", winner }),
      terms: [`the largest of ${real.length} values =`],
    };
  }
  // A window that hangs over the end, past any padding, never counts those places.
  const padded = AXES.map((axis) =>
    taps(layer.arithmetic, axis, cell[axis]).filter(
      (at) => at < source.size[axis] + slides[axis].after,
    ),
  );
  const count = countPad ? cellCount(padded.map((each) => each.length)) : real.length;
  return {
    tables: tables({ blank: countPad ? "0" : "·" }),
    terms: [term(format(total(real)), "sum"), " ÷ ", term(String(count), "values"), " ="],
  };
}

function dense(layer, { channel }) {
  const { depth, bias } = layer.arithmetic;
  const slot = layer.channels.indexOf(channel);
  const [numbers, pairs] = [
    storedIntegers(layer.arithmetic.numbers),
    stored(layer.arithmetic.pairs),
  ];
  const count = numbers.length / layer.channels.length;
  const largest = range(count)
    .map((index) => slot * count + index)
    .map((at) => [numbers[at], ...pairs.subarray(2 * at, 2 * at + 2)])
    .map(([input, x, weight]) => ({ input, x, weight, product: x * weight }))
    .sort((a, b) => Math.abs(b.product) - Math.abs(a.product));
  const column = (key) => largest.map((each) => [each[key]]);
  const rows = largest.map(({ input }) => element("tr", {}, element("td", {}, String(input))));
  const tables = [
    element("div", {}, element("table", {}, [element("caption", {}, "number"), ...rows])),
    grid("input", column("x")),
    sign("×"),
    grid("weight", column("weight")),
    sign("="),
    grid("product", column("product")),
  ];
  const terms = [
    [
      total(largest.map((each) => each.product)),
      depth > count ? `the ${count} largest products` : "products",
    ],
  ];
  if (depth > count)
    terms.push([stored(layer.arithmetic.rest)[slot], `${whole(depth - count)} others`]);
  if (bias) terms.push([stored(bias)[slot], "bias"]);
  return { tables: [equation(tables, "in-one-row")], terms: sumOf(terms) };
}

/** Whether the page holds the same cell in a layer of the same shape. */
const holdsAlike = (source, layer, cell) =>
  source.shapeText === layer.shapeText &&
  cell.every((at, axis) => at === nearestHeld(source, axis, at));

/** For any other layer: what each input of the same shape holds at the same place. */
function passage(layer, { channel, cell }) {
  const terms = layer.inputs.map((index) => {
    const source = layers[index];
    const values = featureMap(source, channel);
    const alike =
      source.channelCount === layer.channelCount &&
      (isOneCell(source) || holdsAlike(source, layer, cell));
    if (!values || !alike) return null;
    return term(format(values[isOneCell(source) ? 0 : indexOf(source, cell)]), source.name);
  });
  if (!terms.length || terms.includes(null)) return NOTHING;
  return { tables: [], terms: [...terms, ` → ${layer.title} →`] };
}

const ARITHMETIC = { convolution, stamp: convolution, max: pool, average: pool, dense };

function showArithmetic(layer, picked) {
  const value = featureMap(layer, picked.channel)[indexOf(layer, picked.cell)];
  const { tables, terms } =
    hasWindow(layer) && !holdsWindow(layer, picked.cell)
      ? { tables: [], terms: ["The window reaches past the part on this page, and gives"] }
      : (ARITHMETIC[layer.arithmetic?.kind] ?? passage)(layer, picked, value);
  byId("arithmetic").replaceChildren(...tables);
  byId("sum").replaceChildren(...(terms.length ? terms : ["The picked cell holds"]));
  byId("value").textContent = format(value);
  byId("value").title = byId("value").dataset.exact = value;
}
