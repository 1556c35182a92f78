"""Using an explain page in a browser, and reading the numbers off it."""

import math

import numpy as np
import pytest

# For tests of what the scripts work out, which no browser changes.
one_browser = pytest.mark.parametrize("browser", ["chromium"], indirect=True)

FUNCTIONS = {name: getattr(math, name) for name in ("exp", "log", "sqrt", "tanh", "erf")} | {
    "sigmoid": lambda x: 1 / (1 + math.exp(-x))
}


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def all(self, selector, expression="it.textContent"):
        """What a JavaScript expression gives for each element `it`."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((it) => {expression})"
        return self.run(script, selector)

    def text(self, selector):
        return self.all(selector)[0]

    def attribute(self, selector, name):
        return self.all(selector, f"it.getAttribute('{name}')")[0]

    def box(self, selector):
        return self.all(selector, "it.getBoundingClientRect().toJSON()")[0]

    def shown(self, selector):
        """For each element, whether its middle is on the screen, with nothing over it."""
        middle = "(({x, y, width, height}) => [x + width / 2, y + height / 2])"
        point = f"...{middle}(it.getBoundingClientRect())"
        return self.all(selector, f"it.contains(document.elementFromPoint({point}))")

    def click_at(self, x, y):
        from selenium.webdriver.common.actions.action_builder import ActionBuilder

        actions = ActionBuilder(self.driver, duration=0)
        actions.pointer_action.move_to_location(round(x), round(y)).click()
        actions.perform()

    def click(self, selector, across=0.5, down=0.5):
        """With the mouse, so that it misses what is covered. Returns where."""
        self.all(selector, "it.scrollIntoView({block: 'nearest', inline: 'nearest'})")
        box = self.box(selector)
        point = box["x"] + across * box["width"], box["y"] + down * box["height"]
        self.click_at(*point)
        return point

    def press(self, *keys):
        """Characters, or keys by Selenium's names, such as ARROW_LEFT."""
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.driver).send_keys(*(getattr(Keys, it, it) for it in keys)).perform()

    def fill(self, selector, value, event="change"):
        send = f"it.dispatchEvent(new Event('{event}', {{bubbles: true}}))"
        self.all(selector, f"(it.value = {value}, {send})")

    def pick(self, name, cell=(), channel=None):
        """Go to a layer and a cell through the controls. Returns the picked channel."""
        return self.run(
            """
            const [name, cell, channel] = arguments, byId = (id) => document.getElementById(id);
            const fill = (control, value) => {
              control.value = value;
              control.dispatchEvent(new Event("change", { bubbles: true }));
            };
            const named = (option) => option.textContent.startsWith(`${name}  ·`);
            fill(byId("layer"), [...byId("layer").options].find(named).value);
            if (channel !== null) document.querySelector(`#tiles [value="${channel}"]`).click();
            const inputs = byId("place").querySelectorAll("input");
            inputs.forEach((input, axis) => axis in cell && fill(input, cell[axis]));
            return Number(byId("output-caption").textContent.match(/(channel|unit) (\\d+)/)[2]);
            """,
            name,
            [int(at) for at in cell],
            channel,
        )

    @property
    def layer(self):
        return self.text("#layer option:checked").split("  ·")[0]

    @property
    def value(self):
        return float(self.attribute("#value", "data-exact"))

    def worked(self, line="#sum"):
        """Works out a line of arithmetic from the digits that it shows."""
        parts = "[...it.childNodes].map((each) => (each.firstChild ?? each).textContent).join('')"
        text = self.all(line, parts)[0].translate(str.maketrans("−×÷", "-*/"))
        if text == "the sum of products":
            return self.tables()[2].sum()
        return eval(text.rpartition(": ")[2].partition("≈")[0], dict(FUNCTIONS))

    def tables(self, digits="title"):
        """The arithmetic's tables as arrays, with 0 for padding."""
        cell = f"(cell) => cell.title && cell.{digits}.replace('−', '-') || '0'"
        rows = f"[...it.rows].map((row) => [...row.cells].map({cell}))"
        return [np.array(each, float) for each in self.all("#arithmetic table", rows)]

    def marks(self, selector="#input-map .pick"):
        """The row and column of each mark on a map."""
        return self.all(selector, "[it.y.baseVal.value, it.x.baseVal.value]")
