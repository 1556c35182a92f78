// How the picked cell got its value. Each function returns the tables to show, the terms that
// lead to the value, and the cells to mark. The value itself is the one that the backend gave.

const MOST_TAPS_SHOWN = 14; // a side
const MOST_TAPS_IN_A_LINE = 256; // of a signal's window, which scrolls
const MOST_TERMS_SHOWN = 4;

const fitsOnPage = ({ dims, arithmetic }) =>
  arithmetic.slides.every(
    ({ size }) => size <= (dims === 1 ? MOST_TAPS_IN_A_LINE : MOST_TAPS_SHOWN),
  );

/** What each depth tap of a volume's window reads, as in "slice 4". Other ranks have one tap. */
function sliceNames({ dims, sources, arithmetic }, cell) {
  const nothing = arithmetic.kind === "transposed" ? "no slice" : "padding";
  return taps(arithmetic, 0, cell[0]).map((at) =>
    dims < 3 ? "" : isPadding(sources[0], 0, at) ? nothing : `slice ${at}`,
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
  const blank = () => (kind === "transposed" ? "·" : "0");
  const names = sliceNames(layer, cell);
  const planeName = (read) => depth > 1 && (layer.sources[0].names[read] ?? `channel ${read}`);
  const layout = layer.dims === 1 ? "in-one-column" : "";
  const tables = (shown && fitsOnPage(layer) ? shown.sheets : []).map((each, z) =>
    equation(
      [
        grid(joined(names[z] || "window", planeName(plane)), each.seen, { blank }),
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
      ? part.sheets.map((each, z) => [each.sum, joined(names[z], planeName(plane))])
      : [[part.sum, planeName(part.read) || "sum of products"]],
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
  const isAlone = depth === 1 && terms.length + bias.length === 1;
  return { tables, terms: isAlone ? ["the sum of products"] : sumOf([...terms, ...bias]) };
}

/** The map of a first-layer filter that the page does not hold, from the image, which it does. */
function computeMap(layer, channel) {
  const { arithmetic, size, sources } = layer;
  const slot = arithmetic.filters.findIndex((filter) => filter.channel === channel);
  const { reads, weights } = arithmetic.filters[slot];
  const bias = arithmetic.bias ? stored(arithmetic.bias)[slot] : 0;
  const sums = new Float64Array(cellCount(size)).fill(bias);
  const [rows, columns] = [1, 2].map((axis) =>
    range(size[axis]).map((at) => taps(arithmetic, axis, at)),
  );
  const window = [reads.length, rows[0].length, columns[0].length];
  stored(weights).forEach((weight, tap) => {
    const [read, y, x] = unravel(tap, window);
    const input = featureMap(sources[0], reads[read]);
    sums.forEach((_, cell) => {
      const [row, column] = [rows[Math.floor(cell / size[2])][y], columns[cell % size[2]][x]];
      if (!isPadding(sources[0], 1, row) && !isPadding(sources[0], 2, column))
        sums[cell] += weight * input[row * sources[0].size[2] + column];
    });
  });
  layer.computed = { [channel]: sums };
}

function pool(layer, { channel, cell }, value) {
  const { kind, slides, countPad } = layer.arithmetic;
  const [source] = layer.sources;
  if (!featureMap(source, channel)) return {};
  const seen = windowValues(layer, channel, cell);
  const real = seen.flat(2).filter((each) => each !== null);
  const names = sliceNames(layer, cell);
  const places = AXES.map((axis) => taps(layer.arithmetic, axis, cell[axis]));
  const sizes = slides.map((slide) => slide.size);
  const tables = (options) =>
    fitsOnPage(layer) && (layer.dims > 1 || slides[2].size <= MOST_TAPS_SHOWN)
      ? [equation(seen.map((rows, z) => grid(names[z] || "window", rows, options(z))))]
      : [];
  if (kind === "max") {
    const most = real.reduce((a, b) => Math.max(a, b), -Infinity);
    const first = seen.flat(2).findIndex((each) => Object.is(each, most));
    const tap = unravel(Math.max(first, 0), sizes);
    return {
      tables: tables((z) => ({ blank: () => "·", winner: z === tap[0] ? tap.slice(1) : [] })),
      terms: [`the largest of ${real.length} values`],
      winner: first < 0 ? null : tap.map((at, axis) => places[axis][at]),
      isCopy: most === value,
    };
  }
  // A window that hangs over the end, past any padding, never counts those places.
  const counted = places.map(
    (each, axis) => each.filter((at) => at < source.size[axis] + slides[axis].after).length,
  );
  const blank = (...tap) => (countPad && tap.every((at, axis) => at < counted[axis]) ? "0" : "·");
  const count = countPad ? cellCount(counted) : real.length;
  return {
    tables: tables((z) => ({ blank: (y, x) => blank(z, y, x) })),
    terms: [term(total(real), "sum"), " ÷ ", term(count, "values")],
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
  const reads = largest.map(({ input }) => follow(layer, input).reads[0]);
  const [source] = layer.sources;
  const axes = isOneCell(source) ? [] : namedAxes(source);
  const heading = joined(...axes.map(([, name]) => name), axes.length ? "channel" : "unit");
  const rows = reads.map(({ cell, channel }) => {
    const place = [...axes.map(([axis]) => cell[axis]), channel];
    return element("tr", {}, element("td", { class: "origin" }, place.join(", ")));
  });
  const tables = [
    element("div", {}, element("table", {}, [element("caption", {}, heading), ...rows])),
    grid("input", column("x")),
    sign("×"),
    grid("weight", column("weight")),
    sign("="),
    grid("product", column("product")),
  ];
  const terms = [
    [
      total(largest.map((each) => each.product)),
      depth > count ? `the ${count} largest in size` : "products",
    ],
  ];
  if (depth > count)
    terms.push([stored(layer.arithmetic.rest)[slot], `${whole(depth - count)} others`]);
  if (bias) terms.push([stored(bias)[slot], "bias"]);
  return { tables: [equation(tables)], terms: sumOf(terms), reads };
}

const ARITHMETIC = { convolution, transposed: convolution, max: pool, average: pool, dense };

/** Returns what to mark on the layer's inputs. */
function showArithmetic(layer, picked) {
  const value = featureMap(layer, picked.channel)[indexOf(layer, picked.cell)];
  const isCut = hasWindow(layer) && !holdsWindow(layer, picked.cell);
  const work = ARITHMETIC[layer.arithmetic?.kind] ?? formula;
  const working = isCut ? {} : work(layer, picked, value);
  const { tables = [], terms = [], reads = [], isCopy } = working;
  const lead = isCut ? "window reaches past the part on this page, and gives" : "picked cell holds";
  const chance = layer.chances ? chanceTerms(layer, picked.channel, value) : [];
  byId("arithmetic").replaceChildren(...tables);
  byId("sum").replaceChildren(...(terms.length ? terms : [`The ${lead}`]));
  byId("chance").replaceChildren(...chance);
  byId("value").replaceChildren(term(value, ""));
  byId("value").dataset.exact = value;

  const rounded = terms.length && !isCopy && byId("layer-card").querySelector("[data-rounded]");
  const isMissing = !layer.arithmetic && reads.some((read) => read.value === undefined);
  const { precision } = byId("result").dataset;
  byId("equals").textContent = rounded ? "≈" : terms.length ? "=" : "";
  byId("value-note").textContent = sentences(
    rounded && "Numbers are shown rounded, so their digits may not add up.",
    precision !== "float32" && `The backend worked in ${precision}; any terms are float32.`,
    !layer.channels.includes(picked.channel) && "The page worked this map out itself.",
    isMissing && "The page does not hold every map that this cell reads.",
  );
  return working;
}
