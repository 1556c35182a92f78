// Following a value back through a layer's steps, to the cells that it came from.

const LONGEST_FORMULA = 8; // numbers
const INFIX = { add: [" + ", 1], subtract: [" − ", 1], multiply: [" × ", 2], divide: [" ÷ ", 2] };
const SHORT_NAMES = { maximum: "max", minimum: "min", absolute: "abs" };

const applied = (name, ...args) => ({ name, args, size: total(args.map((each) => each.size)) });
const inOrder = (at, order) => at.map((_, axis) => at[order.indexOf(axis)]);
const leaf = (value, label = "") => ({ value, label, size: 1 });

// Each gives the term at a position `at`. `input(n, position)` is the term of its nth input there.
const STEPS = {
  broadcast: (_, at, input) => input(0, at),
  reshape: ({ shape }, at, input, [from]) => input(0, unravel(ravel(at, shape), from)),
  transpose: ({ order }, at, input) => input(0, inOrder(at, order)),
  slice: ({ axis, start }, at, input) => input(0, at.with(axis, at[axis] + start)),
  unslice({ axis, start }, at, input, [from]) {
    const isInside = at[axis] >= start && at[axis] < start + from[axis];
    return isInside ? input(0, at.with(axis, at[axis] - start)) : leaf(0, "padding");
  },
  concat({ axis }, at, input, shapes) {
    let [part, place] = [0, at.at(axis)];
    while (place >= shapes[part].at(axis)) place -= shapes[part++].at(axis);
    return input(part, at.with(axis, place));
  },
  resample({ axes }, at, input, [from]) {
    let blend = [[1, at]];
    axes.forEach(({ positions, shares, start, count }, index) => {
      const [axis, first] = [index + 1, (at[index + 1] - start) * count];
      const taps = range(count)
        .map((tap) => [stored(shares)[first + tap], storedIntegers(positions)[first + tap]])
        .filter(([share, place]) => share && place >= 0 && place < from[axis]);
      blend = blend.flatMap(([a, cell]) => taps.map(([b, to]) => [a * b, cell.with(axis, to)]));
    });
    const terms = blend.map(([share, cell]) =>
      share === 1 ? input(0, cell) : applied("multiply", leaf(share), input(0, cell)),
    );
    return terms.length ? terms.reduce((a, b) => applied("add", a, b)) : leaf(0, "padding");
  },
  apply({ name }, at, input, shapes) {
    const test = name === "where" ? input(0, at).value : undefined;
    if (test !== undefined) return input(test > 0 ? 1 : 2, at);
    if (name === "stop_gradient") return input(0, at);
    return applied(name, ...shapes.map((_, index) => input(index, at)));
  },
};

/** The formula for one value, the cells that it `reads`, and whether those are all of them. */
function follow(layer, flat) {
  const { steps, sources, channels } = layer;
  const [known, found] = [new Map(), { reads: [], isComplete: true }];
  function work(step, flat) {
    if (step.op === "read") {
      const read = { ...placeIn(sources[step.source], flat), size: 1 };
      found.reads.push(read);
      return read;
    }
    if (step.op === "unknown" || step.mixes) found.isComplete = false;
    if (step.op === "unknown") return { size: Infinity };
    if (step.op === "number")
      return leaf(stored(step.values)[step.cut ? channels.indexOf(flat) : flat], step.name);
    const shapes = step.inputs.map((index) => steps[index].shape);
    const input = (n, at) => termAt(step.inputs[n], ravel(at, shapes[n]));
    return STEPS[step.op](step, unravel(flat, step.shape), input, shapes);
  }
  function termAt(index, flat) {
    const key = `${index} ${flat}`;
    if (!known.has(key)) known.set(key, work(steps[index], flat));
    return known.get(key);
  }
  found.formula = termAt(steps.length - 1, flat);
  return found;
}

/** How a layer with no window or weights to tabulate got a value, as a line of terms. */
function formula(layer, { channel, cell }, value) {
  if (!layer.steps) return {};
  const here = { source: layer, cell, channel };
  const { formula, reads, isComplete } = follow(layer, flatIndex(here));
  function shown(read) {
    if (read === formula) return term(value, joined(read.source.name, placeName(read)));
    const moved = placeName(read) !== placeName(here) && placeName(read);
    return term(read.value ?? "?", joined((layer.sources[1] || !moved) && read.source.name, moved));
  }
  function written(part, binding = 0, isRight = false) {
    if (!part.args) {
      const number = part.source ? shown(part) : term(part.value, part.label);
      return isRight && part.value < 0 ? ["(", number, ")"] : number;
    }
    const [sign, strength] = INFIX[part.name] ?? [];
    if (!sign) {
      const args = part.args.flatMap((each) => [", ", written(each)]).slice(1);
      return [`${SHORT_NAMES[part.name] ?? part.name}(`, args, ")"];
    }
    const line = [written(part.args[0], strength), sign, written(part.args[1], strength + 1, true)];
    return strength < binding ? ["(", line, ")"] : line;
  }
  if (formula.size <= LONGEST_FORMULA)
    return { reads, terms: [written(formula)].flat(Infinity), isCopy: Boolean(formula.source) };
  const listed = reads.slice(0, MOST_TERMS_SHOWN).flatMap((read) => [", ", shown(read)]);
  const more = isComplete && reads.length <= MOST_TERMS_SHOWN ? "" : ", …";
  const terms = [`${layer.title} of (`, ...listed.slice(1), `${more})`];
  return { reads, terms: reads.length ? terms : [] };
}
