"""Traces a copy of a module with `torch.export`, on one sample and outside training."""

import contextlib
import copy
import inspect
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_flatten_with_path

from cnndsl.errors import Error
from cnndsl.importing import whole_shape
from cnndsl.ops import Shape, show_shape
from cnndsl_plugins.pretrained.from_torch.call import Fixed


@dataclass(frozen=True)
class Trace:
    graph: Any
    constants: list[Fixed]  # the graph takes these, and then the inputs
    output_names: list[str]
    unused: list[str]  # the outermost submodules whose parameters the graph never reads


def input_shapes(module: Any, given: Any) -> dict[str, Shape]:
    """By the names of `forward`'s parameters, in their order."""
    parameters = inspect.signature(module.forward).parameters.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if isinstance(given, Mapping):
        if set(given) != set(names[: len(given)]):
            raise Error(
                f"shapes were given for {', '.join(map(str, given))}, "
                f"but `forward` takes {', '.join(names)}"
            )
        given = [given[name] for name in names[: len(given)]]
    several = isinstance(given, Sequence) and all(isinstance(it, Sequence) for it in given)
    shapes = list(given) if several and given and not isinstance(given, str) else [given]
    names += [f"input{number}" for number in range(len(names) + 1, len(shapes) + 1)]
    return {
        name: whole_shape(shape, 1 if isinstance(shape, Sequence) and len(shape) == 2 else None)
        for name, shape in zip(names, shapes, strict=False)
    }


def working_copy(module: Any) -> Any:
    """Tracing sets modes and fills caches, which the caller's module must not show."""
    derived = (each for part in module.modules() for each in vars(part).values())
    # Such as the weight under `weight_norm`, which deepcopy refuses.
    known = {id(it): it.detach() for it in derived if isinstance(it, torch.Tensor) and it.grad_fn}
    with _explaining("it cannot be copied"):
        return copy.deepcopy(module, known).to("cpu", torch.float32).eval()


def samples(shapes: Mapping[str, Shape], count: int) -> tuple[Any, ...]:
    random = torch.Generator().manual_seed(count)
    return tuple(
        torch.randn(count, shape[-1], *shape[:-1], generator=random) for shape in shapes.values()
    )


def trace(module: Any, shapes: Mapping[str, Shape]) -> Trace:
    shown = " and ".join(map(show_shape, shapes.values()))
    help = "a shape has no batch and ends in the channels, as in (224, 224, 3) or (1000, 12)"
    with _explaining(f"it does not run on {shown}", help):
        result = working_copy(module)(*samples(shapes, 1))
    with _explaining("`torch.export` cannot trace it"):
        exported = torch.export.export(module, samples(shapes, 1), strict=False)

    stored, constants = exported.state_dict | exported.constants, []
    first_names: dict[int, str] = {}  # a tied parameter has several
    specs = exported.graph_signature.input_specs[: -len(shapes)]
    for spec in specs:
        tensor = stored[spec.target]
        name = first_names.setdefault(tensor.data_ptr(), spec.target)
        is_kept = spec.kind.name == "PARAMETER" or name.endswith("running_mean")
        constants.append(Fixed(tensor.detach().clone(), name if is_kept else None))
    paths = [path for path, _ in tree_flatten_with_path(result)[0]]
    names = [str(getattr(it[-1], "key", getattr(it[-1], "name", ""))) if it else "" for it in paths]
    nodes = exported.graph.find_nodes(op="placeholder")
    read = {
        stored[spec.target].data_ptr()
        for spec, node in zip(specs, nodes, strict=False)
        if node.users
    }
    return Trace(exported.graph_module, constants, names, list(_unused(module, read)))


def _unused(module: Any, read: set[int], prefix: str = "") -> Iterator[str]:
    for name, part in module.named_children():
        own = {each.data_ptr() for each in part.parameters()}
        yield from (
            _unused(part, read, f"{prefix}{name}.") if own & read or not own else [prefix + name]
        )


@contextlib.contextmanager
def _explaining(problem: str, help: str | None = None) -> Iterator[None]:
    """The module's own code runs here, so anything may be raised, and much may be printed."""
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            with torch.random.fork_rng([]):
                yield
    except Error:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        if "DataDependent" in type(error).__name__:
            cause = "the path through `forward`, or a shape, depends on the input's values"
        raise Error(f"{problem}: {cause:.300}", help) from error
