"""The `cnndsl` command: finds the subcommand, and turns faults into messages."""

import gc
import logging
import sys
import warnings
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any, NoReturn

import click
from click.exceptions import NoArgsIsHelpError

from cnndsl.cli import terminal
from cnndsl.cli.help import write_sections
from cnndsl.errors import Error, nearest
from cnndsl.files import Ledger

# Each is the function `command` of the module with its name, which is imported only to run it.
GROUPS = {
    "Design a network": {
        "check": "Check syntax and shapes, and warn of likely mistakes.",
        "summary": "List each layer's shape, costs and receptive field.",
        "draw": "Draw the network as a figure.",
        "compare": "Set the costs of several designs side by side.",
        "diff": "Show the layers that differ between two networks.",
        "fmt": "Rewrite files in the standard layout.",
        "layers": "List the layers, or show one layer's arguments.",
        "zoo": "List the built-in networks, or copy one out.",
    },
    "Train and use it": {
        "train": "Learn the weights from a data set.",
        "eval": "Measure a trained model on a data set.",
        "run": "Run a model on images, folders or arrays.",
        "explain": "Write a page that follows a sample through the network.",
        "bench": "Time a network, step by step.",
    },
    "Convert and ship it": {
        "import": "Turn an ONNX, Darknet or timm model into a .cnn file.",
        "export": "Write a model as ONNX, PyTorch source or weights.",
        "quantize": "Calibrate the weights to int8.",
        "compile": "Write a model as a C library or WebAssembly.",
    },
    "Extend cnndsl": {
        "plugins": "List the installed plugins.",
        "new": "Start a layer, task, backend or format plugin.",
        "lsp": "Serve an editor, by the Language Server Protocol.",
    },
}
COMMANDS = [name for group in GROUPS.values() for name in group]


@cache
def _load_command(name: str) -> click.Command:
    # Modules live until exit, so looking for garbage among them only slows a short command.
    gc.disable()
    try:
        command: click.Command = import_module(f"cnndsl.cli.{name}").command
    finally:
        gc.freeze()
        gc.enable()
    return command


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_sections(formatter, {title: [*it.items()] for title, it in GROUPS.items()})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if not ctx.resilient_parsing and (guess := nearest(cmd_name, COMMANDS)):
                ctx.fail(f"No such command {cmd_name!r}. Did you mean {guess!r}?")
            return None
        return _load_command("import_" if cmd_name == "import" else cmd_name)

    def main(self, *args: Any, **settings: Any) -> None:  # type: ignore[override]
        terminal.set_up()
        settings["standalone_mode"] = False  # so that click raises, and reports nothing itself
        try:
            status: int | None = super().main(*args, **settings)
        except NoArgsIsHelpError as error:
            _fail(2, error.format_message())
        except click.UsageError as error:
            advice = f"\n  = help: see `{error.ctx.command_path} --help`" if error.ctx else ""
            _fail(2, f"error: {error.format_message()}{advice}")
        except Error as error:
            _fail(1, terminal.as_fault(error))
        except MemoryError:
            _fail(1, "error: out of memory; use a smaller input, batch or network")
        except OSError as error:  # click has already ended quietly on a closed pipe
            place = f"{error.filename}: " if error.filename else ""
            _fail(1, f"error: {place}{error.strerror or error}")
        except (click.Abort, KeyboardInterrupt):
            _fail(130, "interrupted")
        if status:
            sys.exit(status)


def _fail(status: int, message: str) -> NoReturn:
    with suppress(OSError):
        terminal.note(message)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # on a full disk, Python would try again as it exits, and complain
            with suppress(OSError):
                stream.close()
    sys.exit(status)


class Messages(logging.Handler):
    """Shows what the library logs on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        terminal.note(prefix + record.getMessage())


@click.group(
    "cnndsl",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="`cnndsl COMMAND --help` lists a command's options.",
)
@click.version_option(package_name="cnndsl")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Check, train, run, draw and export convolutional networks.

    A command's MODEL is a .cnn file, or zoo:NAME for a built-in network.
    """
    warnings.filterwarnings("ignore", module="PIL")  # the image readers have their own limits
    if ctx.invoked_subcommand in ("check", "summary", "draw", "fmt", "diff", "zoo"):
        # These build many small objects and drop few, so frequent collections only cost time.
        ctx.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(100_000)
    ctx.with_resource(Ledger().open())
    logger, handler = logging.getLogger("cnndsl"), Messages()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    ctx.call_on_close(lambda: logger.removeHandler(handler))
