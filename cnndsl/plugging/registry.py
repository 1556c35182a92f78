"""Finds plugins, and holds the layers, tasks, backends and formats that they give."""

from __future__ import annotations

import hashlib
import logging
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module, metadata
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import pluggy

from cnndsl.errors import PluginError, did_you_mean, listed
from cnndsl.files import PathLike, as_path, note_read
from cnndsl.network.layer import Layer
from cnndsl.plugging import hookspecs
from cnndsl.plugging.backend import Backend
from cnndsl.plugging.formats import Format
from cnndsl.plugging.task import Task

Item = TypeVar("Item")
KINDS = {"layers": Layer, "tasks": Task, "backends": Backend, "formats": Format}


@dataclass
class Plugin:
    name: str
    origin: Callable[[], str]  # a function, since reading a package's version is slow
    items: dict[str, list[Any]] = field(default_factory=dict)  # by kind, as in KINDS
    problem: str | None = None


class Catalog(Mapping[str, Item]):
    """One kind of item by name. Using a name that two plugins claim is an error."""

    def __init__(self, noun: str) -> None:
        self.noun = noun
        self.claims: dict[str, list[tuple[Item, Plugin]]] = {}

    def __getitem__(self, name: str) -> Item:
        (item, plugin), *rivals = self.claims[name]
        if rivals:
            both = " and ".join(f"`{it.name}` ({it.origin()})" for it in (plugin, rivals[0][1]))
            raise PluginError(
                f"the plugins {both} both define the {self.noun} `{name}`",
                f"uninstall one of them, or rename its {self.noun}",
            )
        return item

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.claims

    def __iter__(self) -> Iterator[str]:
        return iter(self.claims)

    def __len__(self) -> int:
        return len(self.claims)

    def named(self, name: str) -> Item:
        """Like indexing, with an error for users when there is no such name."""
        if name not in self:
            advice = did_you_mean(str(name), self) or f"installed: {listed(self)}"
            raise PluginError(f"there is no {self.noun} named `{name}`", advice)
        return self[name]


class Registry:
    """`Registry()` holds every installed plugin; `files` are Python files to load as well."""

    def __init__(self, files: PathLike | Iterable[PathLike] = ()) -> None:
        self.plugins: list[Plugin] = []
        self.layers: Catalog[Layer] = Catalog("layer")
        self.tasks: Catalog[type[Task]] = Catalog("task")
        self.backends: Catalog[Backend] = Catalog("backend")
        self.formats: Catalog[Format] = Catalog("format")
        is_list = np.iterable(files) and not isinstance(files, str | bytes)
        named: Any = files if is_list else [files]
        self.files = tuple(dict.fromkeys(as_path(each).absolute() for each in named))
        self._registered: list[tuple[object, str]] = []
        # One at a time, since pluggy's own loader lets one broken plugin stop the rest.
        for entry in metadata.entry_points(group="cnndsl"):
            plugin = self._load(entry.name, partial(_package_of, entry), entry.load)
            if plugin.problem:
                logging.getLogger("cnndsl").warning(_describe_problem(plugin))
        note_read(self.files)
        for path in self.files:
            self._require(self._load(path.stem, path.as_posix, partial(_run_file, path)))

    def __reduce__(self) -> tuple[Any, ...]:
        # A module cannot be pickled, so it goes by its name.
        registered = [
            (plugin.__name__ if isinstance(plugin, ModuleType) else plugin, name)
            for plugin, name in self._registered
        ]
        return (_rebuild, (self.files, registered)) if self.files or registered else (installed, ())

    def register(self, plugin: object, name: str = "inline") -> None:
        """Add a module or object that has hook implementations."""
        self._require(self._load(name, lambda: "registered in Python", lambda: plugin))
        self._registered.append((plugin, name))

    def _require(self, plugin: Plugin) -> None:
        if plugin.problem:
            raise PluginError(_describe_problem(plugin))

    def _load(self, name: str, origin: Callable[[], str], load: Callable[[], object]) -> Plugin:
        plugin = Plugin(name, origin)
        self.plugins.append(plugin)
        try:
            with redirect_stdout(sys.stderr):  # a plugin's `print` must not spoil --json or LSP
                plugin.items = _ask_hooks(load())
        except (Exception, SystemExit) as error:
            plugin.problem = f"{type(error).__name__}: {error}"
            frames = traceback.extract_tb(error.__traceback__)
            if own := [each for each in frames if each.name.startswith(("<module>", "cnndsl_"))]:
                plugin.problem += f" (at {own[0].filename}:{own[0].lineno})"
        for kind, items in plugin.items.items():
            for item in items:
                claims = getattr(self, kind).claims.setdefault(item.name, [])
                if all(item is not earlier for earlier, _ in claims):
                    claims.append((item, plugin))
                if kind == "layers":
                    claims[:] = [it for it in claims if "yields" not in it[0].traits] or claims
        return plugin


@cache
def installed() -> Registry:
    """The registry that is used when none is passed."""
    return Registry()


def _rebuild(files: tuple[Path, ...], registered: list[tuple[object, str]]) -> Registry:
    registry = Registry(files)
    for plugin, name in registered:
        registry.register(import_module(plugin) if isinstance(plugin, str) else plugin, name)
    return registry


def _ask_hooks(module: object) -> dict[str, list[Any]]:
    manager = pluggy.PluginManager("cnndsl")
    manager.add_hookspecs(hookspecs)
    manager.register(module)
    manager.check_pending()
    if not manager.get_hookcallers(module):
        raise TypeError("it has no hook; mark a function such as `cnndsl_layers` with `@hookimpl`")
    found = {}
    for kind, expected in KINDS.items():
        found[kind] = [
            item for items in getattr(manager.hook, f"cnndsl_{kind}")() for item in items
        ]
        for item in found[kind]:
            if expected is Task:
                require_task(item)
            elif not isinstance(item, expected):
                raise TypeError(f"cnndsl_{kind} returned {item!r}, not a {expected.__name__}")
            if isinstance(item, Layer):
                _ = item.takes_branches  # reads its signature, so that a bad one is found now
    return found


def require_task(item: Any) -> None:
    if not (isinstance(item, type) and issubclass(item, Task)):
        raise TypeError(f"{item!r} is not a subclass of Task")
    if not isinstance(getattr(item, "name", None), str) or item.__abstractmethods__:
        raise TypeError(f"the task {item.__name__} needs a `name` and a `loss`")


def _run_file(path: Path) -> ModuleType:
    module = ModuleType("cnndsl_plugin_" + hashlib.sha256(bytes(path)).hexdigest()[:12])
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and type hints look their module up
    SourceFileLoader(module.__name__, str(path)).exec_module(module)
    return module


def _package_of(entry: metadata.EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value


def _describe_problem(plugin: Plugin) -> str:
    return f"the plugin `{plugin.name}` ({plugin.origin()}) did not load: {plugin.problem}"
