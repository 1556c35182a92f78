// Tables of numbers, and sums written term by term.

/** `rows` holds numbers, with null for padding, which is shown as `blank`. */
function grid(caption, rows, { blank = "0", winner } = {}) {
  const values = rows.flat();
  const most = peak(values);
  // Every number in a table gets the same decimals, so that they line up.
  const digits = rows.length > 1 && rows[0].length > 3 ? 2 : 3;
  const integers = values.every((value) => value === null || Number.isInteger(value));
  const decimals = integers ? 0 : Math.max(digits - 1 - Math.floor(Math.log10(most / 2)), 0);
  const plain = decimals <= 4 && most < 1e5;
  const cell = (value) => {
    if (value === null) return element("td", { class: "padding" }, blank);
    const style = `background: rgb(${diverging((0.6 * value) / most)})`;
    const kind = value === winner ? "winner" : "";
    const text = plain && value ? value.toFixed(decimals).replace("-", "−") : format(value, digits);
    return element("td", { style, class: kind, title: format(value, 7) }, text);
  };
  const body = rows.map((row) => element("tr", {}, row.map(cell)));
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
const term = (value, meaning) =>
  element("span", { class: "term" }, [value, element("small", {}, meaning)]);

/** Terms as [value, meaning], written as a sum. */
function sumOf(terms) {
  const parts = terms.flatMap(([value, meaning], index) => [
    index === 0 ? "" : value < 0 ? " − " : " + ",
    term(format(index === 0 ? value : Math.abs(value)), meaning),
  ]);
  return [...parts, " ="];
}

const equation = (parts, kind = "") => element("div", { class: `equation ${kind}` }, parts);
