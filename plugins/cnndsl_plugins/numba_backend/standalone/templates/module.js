// {{ notice }}
//
//   const net = await load();
//   const scores = net.run(pixels);
//
// It gives what `model(x)` gives in Python, in a browser or in Node, on the calling thread.

const PAGE = 65536; // bytes of WebAssembly memory
const BAD_INDEX = 2;

/**
 * Load the network. Each call gives a copy, whose memory never grows, and is freed with it.
 * @param {string | URL | BufferSource} [source] The .wasm file. By default, the one beside this.
 * @returns {Promise<Network>}
 */
export async function load(source = new URL({{ address }}, import.meta.url)) {
  const isAddress = typeof source === "string" || source instanceof URL;
  const name = isAddress ? source : "the network";
  const module = await WebAssembly.compile(isAddress ? await read(source) : source).catch((cause) => {
    if (!(cause instanceof WebAssembly.CompileError)) throw cause;
    throw new Error(`${name} is damaged, or this browser has no WebAssembly SIMD`, { cause });
  });
  const [facts] = WebAssembly.Module.customSections(module, "{{ section }}");
  if (!facts) throw new Error(`${name} was not written by this version of cnndsl compile`);
  const { exports } = await WebAssembly.instantiate(module);
  return new Network(exports, JSON.parse(new TextDecoder().decode(facts)));
}

async function read(address) {
  const files = globalThis.process?.getBuiltinModule?.("fs/promises"); // in Node
  if (files && !/^https?:/.test(address)) {
    return files.readFile(/^file:/.test(address) ? new URL(address) : address);
  }
  const response = await fetch(address);
  if (!response.ok) throw new Error(`cannot load ${address}: the server says ${response.status}`);
  return response.arrayBuffer();
}

class Network {
  #exports;
  #handle;
  #chunk; // the most samples in one call to WebAssembly
  #table; // where the arrays' addresses lie
  #arrays = []; // for a chunk of each input, and then of each output

  constructor(exports, { inputs, outputs, precision, chunk }) {
    /** For each: `name`, one sample's `shape` and `size`, `notes`, and its values' `range` in training. */
    this.inputs = inputs;
    /** For each: `name`, `shape`, `size`, `notes`, `classes`, and the `activation` that it ends in. */
    this.outputs = outputs;
    /** "float32", "bfloat16" or "int8". Inputs and outputs are float32 in each. */
    this.precision = precision;

    const sizes = [...inputs, ...outputs].map((port) => chunk * port.size);
    const lengths = [sizes.length, ...sizes].map((size) => 64 * Math.ceil(size / 16 + 1));
    [this.#exports, this.#chunk, this.#handle] = [exports, chunk, exports.net_create(1)];
    if (!this.#handle) throw new RangeError("there is not enough memory for the network");
    this.#table = PAGE * exports.memory.grow(Math.ceil(lengths.reduce((a, b) => a + b) / PAGE));
    const table = new Uint32Array(exports.memory.buffer, this.#table, sizes.length);
    sizes.forEach((size, at) => {
      table[at] = (at ? table[at - 1] : this.#table) + lengths[at];
      this.#arrays.push(new Float32Array(exports.memory.buffer, table[at], size));
    });
  }

  /**
   * Run `batch` samples, which lie one after another, with their channels last.
   * @param given A typed array, an array of numbers, or an ImageData of the input's size.
   *   For several inputs, a list of those, or an object that has them by name.
   * @returns {Float32Array | Float32Array[]} The output, or a list of several. They are yours to keep.
   */
  run(given, batch = 1) {
    if (!Number.isInteger(batch) || batch < 0) throw new RangeError(`a batch cannot be ${JSON.stringify(batch)}`);
    const inputs = listed(given, this.inputs).map((x, at) => checked(x, this.inputs[at], batch));
    const results = this.outputs.map((port) => new Float32Array(batch * port.size));
    const outputTable = this.#table + 4 * inputs.length;
    for (let first = 0; first < batch; first += this.#chunk) {
      const count = Math.min(this.#chunk, batch - first);
      this.inputs.forEach(({ size }, at) => {
        this.#arrays[at].set(inputs[at].subarray(first * size, (first + count) * size));
      });
      if (this.#exports.net_run(this.#handle, count, this.#table, outputTable) === BAD_INDEX) {
        throw new RangeError("an embedding has no such index");
      }
      this.outputs.forEach(({ size }, at) => {
        results[at].set(this.#arrays[inputs.length + at].subarray(0, count * size), first * size);
      });
    }
    return results.length > 1 ? results : results[0];
  }
}

function listed(given, ports) {
  const names = ports.map((port) => port.name);
  const isNamed = given?.constructor === Object;
  const isList = names.length > 1 || (Array.isArray(given) && given.length === 1 && typeof given[0] === "object");
  const list = isNamed ? names.map((name) => given[name]) : isList ? given : [given];
  const count = isNamed ? Object.keys(given).length : list?.length;
  if (!Array.isArray(list) || count !== names.length || list.includes(undefined)) {
    throw new TypeError(`give an array for each input, in a list or by name: ${names.join(", ")}`);
  }
  return list;
}

function checked(values, port, batch) {
  if (globalThis.ImageData && values instanceof ImageData) values = pixelsOf(values, port);
  if (Array.isArray(values) && values.every((value) => typeof value === "number")) {
    values = Float32Array.from(values);
  }
  if (!values?.BYTES_PER_ELEMENT) {
    throw new TypeError(`"${port.name}" needs a typed array, or a flat array of numbers`);
  }
  if (values.length !== batch * port.size) {
    const wanted = `${batch * port.size} values, for a batch of ${batch} of ${port.shape.join("x")}`;
    throw new RangeError(`"${port.name}" needs ${wanted}, but was given ${values.length}`);
  }
  return values;
}

function pixelsOf({ width, height, data }, { name, shape, size, order, background }) {
  const channels = shape[2];
  if (shape.length !== 3 || shape[0] !== height || shape[1] !== width || ![1, 3].includes(channels)) {
    throw new RangeError(`"${name}" is ${shape.join("x")}, not a picture ${height} high and ${width} wide`);
  }
  const pixels = new Uint8ClampedArray(size);
  const [red, blue] = order === "bgr" ? [2, 0] : [0, 2];
  for (let from = 0, to = 0; to < size; from += 4, to += channels) {
    const alpha = data[from + 3] / 255;
    const ground = background * (1 - alpha); // what shows through, as in training
    const r = data[from] * alpha + ground;
    const g = data[from + 1] * alpha + ground;
    const b = data[from + 2] * alpha + ground;
    if (channels === 1) pixels[to] = 0.299 * r + 0.587 * g + 0.114 * b;
    else [pixels[to + red], pixels[to + 1], pixels[to + blue]] = [r, g, b];
  }
  return pixels;
}
