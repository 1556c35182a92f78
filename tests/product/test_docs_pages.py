"""The docs' links resolve, and their lists are those of the code."""

import re

import click
import pytest
from pages import BLOCK, PAGES, ROOT

import cnndsl
from cnndsl import limits
from cnndsl.cli.main import COMMANDS, main


def prose(text):
    return BLOCK.sub("", text)


def anchors(text):
    headings = re.findall(r"^#+ (.*)", prose(text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def flags(name):
    parameters = main.get_command(click.Context(main), name).params
    return {
        each.opts[0] for each in parameters if isinstance(each, click.Option) and not each.hidden
    }


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(PAGES[page])):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.read_text(encoding="utf-8")), link


def test_the_readme_links_to_every_page():
    pages = [page for page in PAGES if page.startswith("docs/")]
    assert [page for page in pages if f"({page})" not in PAGES["README.md"]] == []


def test_the_table_of_commands_is_true():
    rows = re.findall(r"^\| \[`(\w+)", PAGES["docs/commands.md"], re.MULTILINE)
    assert rows == COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_documented(name):
    written = set(re.findall(r"-[-a-z]+", "".join(PAGES.values())))
    assert flags(name) <= written


def test_the_python_page_lists_every_method():
    methods = {name for name in vars(cnndsl.Model) if not name.startswith("_")}
    assert methods <= set(re.findall(r"`model\.(\w+)", PAGES["docs/python.md"]))


def test_every_limit_is_stated():
    sections = re.findall(r"^## Limits\n(.*?)(?=^#|\Z)", "".join(PAGES.values()), re.S | re.M)
    stated = {
        int(number.replace(",", "")) * {"": 1, " million": 10**6, " GiB": 2**30}[unit]
        for number, unit in re.findall(r"(\d[\d,]*)( million| GiB)?", "".join(sections))
    }
    values = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert {name for name in values if values[name] not in stated} == set()


def test_the_architecture_page_names_every_part():
    page = PAGES["docs/architecture.md"]
    parts = [each.name for each in (ROOT / "cnndsl").iterdir() if not each.name.startswith("_")]
    assert [name for name in parts if name not in page] == ["py.typed"]
