// Tables of numbers, and sums written term by term.

/** The attributes of a number that is shown as `text`, which say if that rounds it. */
function digitsOf(value, text) {
  const isExact = Object.is(Math.fround(text.replace("−", "-")), Math.fround(value + 0));
  return { title: format(value, 7), ...(isExact ? {} : { "data-rounded": "" }) };
}

/** `rows` holds numbers, and null for padding, shown as `blank(row, column)`. */
function grid(caption, rows, { blank = () => "0", winner = [] } = {}) {
  const values = rows.flat();
  const most = peak(values);
  // Every number in a table gets the same decimals, so that they line up.
  const digits = rows.length > 1 && rows[0].length > 3 ? 2 : 3;
  const integers = values.every((value) => value === null || Number.isInteger(value));
  const decimals = integers
    ? 0
    : Math.max(digits - 1 - Math.floor(Math.log10(rows[0].length > 5 ? most : most / 2)), 0);
  const plain = decimals <= 4 && most < 1e5;
  const cell = (value, row, column) => {
    if (value === null) return element("td", { class: "padding" }, blank(row, column));
    const style = `background: rgb(${diverging((0.6 * value) / most)})`;
    const kind = row === winner[0] && column === winner[1] ? "winner" : "";
    const fixed = value.toFixed(decimals).replace("-", Number(value.toFixed(decimals)) ? "−" : "");
    const text = plain && value ? fixed : format(value, digits);
    const brief = rows[0].length > 5 ? text.replace(/\b0\./, ".") : text;
    return element("td", { style, class: kind, ...digitsOf(value, text) }, brief);
  };
  const body = rows.map((row, y) =>
    element(
      "tr",
      {},
      row.map((each, x) => cell(each, y, x)),
    ),
  );
  return element(
    "div",
    {},
    element("table", { style: `--columns: ${rows[0].length}` }, [
      element("caption", {}, caption),
      ...body,
    ]),
  );
}

const sign = (text) => element("span", { class: "sign" }, text);

/** A number, or some text, with what it means under it. */
function term(value, meaning) {
  const text = typeof value === "number" ? format(value) : value;
  const digits = text === value ? {} : digitsOf(value, text);
  return element("span", { class: "term", ...digits }, [text, element("small", {}, meaning)]);
}

/** Terms as [value, meaning], written as a sum. */
function sumOf(terms) {
  return terms.flatMap(([value, meaning], index) => [
    index === 0 ? "" : value < 0 ? " − " : " + ",
    term(index === 0 ? value : Math.abs(value), meaning),
  ]);
}

const equation = (parts, kind = "") => element("div", { class: `equation ${kind}` }, parts);
