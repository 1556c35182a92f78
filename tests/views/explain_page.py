"""Reading the numbers off an explain page."""

import numpy as np


def shown_value(page):
    return float(page.get_attribute("#value", "data-exact"))


def shown_sum(page):
    """Works out the arithmetic that is written before the value."""
    text = page.evaluate(
        "() => [...document.getElementById('sum').childNodes]"
        ".map((each) => (each.firstChild ?? each).textContent).join('')"
    )
    text = text.replace("−", "-").removesuffix(" =")
    if "÷" in text:
        return np.divide(*map(float, text.split("÷")))
    return sum(map(float, text.replace(" + ", " ").replace(" - ", " -").split()))


def shown_tables(page):
    """The arithmetic's tables as arrays, with 0 for padding."""
    tables = page.evaluate(
        "() => [...document.querySelectorAll('#arithmetic table')].map((table) => [...table.rows]"
        ".map((row) => [...row.cells].map((cell) => cell.title.replace('−', '-') || '0')))"
    )
    return [np.array(each, float) for each in tables]


def pick(page, model, name, cell=(), channel=None):
    """Go to a layer and a cell through the controls. Returns the picked channel."""
    page.select_option("#layer", index=list(model.network.nodes).index(name))
    if channel is not None:
        page.dispatch_event(f'#feature-maps button[value="{channel}"]', "click")
    page.evaluate(
        "(cell) => document.querySelectorAll('#place input').forEach((input, axis) => {"
        "input.value = cell[axis] ?? input.value;"
        "input.dispatchEvent(new Event('change', { bubbles: true })); })",
        [int(at) for at in cell],
    )
    return int(page.text_content("#output-caption").split()[-1])
