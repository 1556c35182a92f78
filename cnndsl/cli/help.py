"""How `--help` is laid out: in sections that share one column, with no flag split over lines."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_SECTIONS = ("Options", "Data", "Optimiser", "Loss", "Augmentation", "Model", "Backend")
_MOST_IN_ONE_LIST = 10
_WIDEST_TERM = 24
_METAVARS = {"INTEGER": "N", "FLOAT": "X", "PATH": "FILE", "TEXT": "NAME"}


class Option(click.Option):
    def __init__(self, *flags: Any, section: str, **settings: Any) -> None:
        super().__init__(*flags, **settings)
        self.section = section


def option_in(section: str, *flags: str, **settings: Any) -> Decorator:
    """Like `click.option`, for one that a long help lists under `section`."""
    return click.option(*flags, cls=Option, section=section, **settings)


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        shown = [
            it for it in self.get_params(ctx) if isinstance(it, click.Option) and not it.hidden
        ]
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in _SECTIONS}
        for each in shown:
            is_apart = len(shown) > _MOST_IN_ONE_LIST
            title = each.section if is_apart and isinstance(each, Option) else "Options"
            sections[title].append(_row(each, ctx))
        write_sections(formatter, sections)


def _row(option: click.Option, ctx: click.Context) -> tuple[str, str]:
    term = ", ".join((*option.opts, *option.secondary_opts))
    if not option.is_flag:
        metavar = option.make_metavar(ctx).removesuffix(" RANGE")
        term += " " + (option.metavar or _METAVARS.get(metavar, metavar.strip("[]")))
    default = f" Default: {option.default}." if option.show_default else ""
    return term, f"{option.help}{default}{' Required.' if option.required else ''}"


def write_sections(
    formatter: click.HelpFormatter, sections: Mapping[str, Sequence[tuple[str, str]]]
) -> None:
    lengths = (len(term) for rows in sections.values() for term, _ in rows)
    column = 4 + max(each for each in lengths if each <= _WIDEST_TERM)
    for title, rows in sections.items():
        lines = ["", f"{title}:"] if rows else []
        for term, help in rows:
            # A term that is too wide for the column has a line to itself.
            first = [""] if len(term) > _WIDEST_TERM else []
            text = first + textwrap.wrap(help, formatter.width - column, break_on_hyphens=False)
            lines.append((f"  {term}".ljust(column) + text[0]).rstrip())
            lines += (" " * column + each for each in text[1:])
        formatter.write("".join(f"{line}\n" for line in lines))
