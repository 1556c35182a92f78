"""Walks a graph of ATen calls, working out the constants and adding a stage for the rest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from operator import getitem
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

from cnndsl.errors import Error, ShapeError
from cnndsl.importing import ModuleCall, Stages, Unsupported, require
from cnndsl.importing.operators.arithmetic import stretched
from cnndsl.importing.operators.views import View
from cnndsl_plugins.pretrained.from_torch.aliasing import Memory
from cnndsl_plugins.pretrained.from_torch.call import Call, Fixed
from cnndsl_plugins.pretrained.from_torch.operators import OPERATORS

# These read nothing but the shape and type of a tensor that depends on the input.
_BLANKS = ("zeros_like", "ones_like", "full_like", "empty_like", "_assert_tensor_metadata")
_LIKE_SECOND = ("expand_as", "view_as", "reshape_as", "type_as", "to")
_COPIES = ("clone", "_unsafe_view", "_to_copy")
_CONTAINERS = ("Sequential", "ModuleList", "ModuleDict")
_NO_LAYER = "no layer does that"
_decompositions = cache(torch.export.default_decompositions)


class Translation:
    def __init__(self, stages: Stages) -> None:
        self.stages = stages
        self.computed: set[str] = set()  # classes whose weights are worked out from parameters

    def run(self, graph: Any, inputs: Sequence[Any], is_inner: bool = False) -> Any:
        """`inputs` hold a View or a Fixed for each of the graph's placeholders."""
        memory, given = Memory(), iter(inputs)
        for node in graph.graph.nodes:
            if node.op == "placeholder":
                memory.store(node, next(given))
            elif node.op == "get_attr":
                memory.store(node, Fixed(getattr(graph, node.target)))
            elif is_inner:
                result = self._step(node, memory)
            else:
                result = self._step_or_refuse(node, memory)
        return result

    def _step_or_refuse(self, node: Any, memory: Memory) -> Any:
        self.stages.within = _modules(node)
        try:
            return self._step(node, memory)
        except (Unsupported, ShapeError) as error:
            path, kind = list(node.meta.get("nn_module_stack", {0: ("", "")}).values())[-1]
            place = f"`{path}` ({kind.rpartition('.')[2]})" if path else "its `forward`"
            what = "the result" if node.op == "output" else f"`{_name(node.target)}` in {place}"
            reason = error.message if isinstance(error, ShapeError) else error
            raise Error(f"{what} cannot be imported: {reason}") from None

    def _step(self, node: Any, memory: Memory) -> Any:
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), memory.load)
        if node.op == "output":
            return args[0]
        if node.target is getitem:
            parts, at = args
            result = parts[at] if at < len(parts) else Unsupported("no layer gives indices")
        elif _name(node.target) in ("wrap_with_set_grad_enabled", "wrap_with_autocast"):
            at = next(at for at, each in enumerate(args) if isinstance(each, Fixed))
            result = self.run(args[at].tensor, args[at + 1 :], is_inner=True)
        else:
            require(hasattr(node.target, "_schema"), _NO_LAYER)
            result = self._call(node, args, kwargs)
        memory.store(node, result)
        return None

    def _call(self, node: Any, args: Any, kwargs: Any) -> Any:
        op, name = node.target, _name(node.target)
        leaves = tree_leaves((args, kwargs))
        like = name in _LIKE_SECOND and isinstance(args[0], Fixed)
        blank = name in _BLANKS or name.startswith("new_")
        draws = torch.Tag.nondeterministic_seeded in op.tags and "dropout" not in str(op._schema)
        require(not draws or name in OPERATORS, "it draws random numbers outside training too")
        if blank or like or not any(isinstance(each, View) for each in leaves):
            return _evaluated(op, args, kwargs, [] if blank else leaves)
        if any(isinstance(each, Fixed) and each.computed for each in leaves):
            self.computed.add(self.stages.within[-1].kind if self.stages.within else "")
        results = tree_leaves(node.meta["val"])
        require(results[0].dtype.is_floating_point, f"it gives {results[0].dtype}, not floats")
        shapes = [tuple(each.shape) for each in results]
        if name == "copy":
            return stretched(args[1], shapes[0]) if isinstance(args[1], View) else args[1]
        if name not in OPERATORS:
            return self._decomposed(op, args, kwargs)
        parameters = op._schema.arguments
        args, kwargs = tree_map_only(Fixed, Fixed.constant, (args, kwargs))
        given = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
        arguments = {each.name: given.get(each.name, each.default_value) for each in parameters}
        result = OPERATORS[name](Call(name, arguments, shapes, results[0].dtype))
        found = [each.shape for each in (result if isinstance(result, list) else [result])]
        require(found == shapes[: len(found)], "the layer would give another shape")
        return result

    def _decomposed(self, op: Any, args: Any, kwargs: Any) -> Any:
        """Translate the simpler operators that PyTorch defines this one by."""
        simpler = _decompositions()[op] if op in _decompositions() else op  # noqa: SIM401
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, View | Fixed)]

        def decomposition(*examples: Any) -> Any:
            left = iter(examples)
            positional, named = tree_map_only((View, Fixed), lambda _: next(left), (args, kwargs))
            return simpler(*positional, **named)

        try:
            graph = make_fx(decomposition)(*map(_example, tensors))
            require(all(each.target != op for each in graph.graph.nodes), _NO_LAYER)
            return self.run(graph, tensors, is_inner=True)
        except (Unsupported, RuntimeError) as error:
            raise Unsupported(_NO_LAYER) from error


def _name(target: Any) -> str:
    """`relu` for aten.relu_.default."""
    name = target.__name__.partition(".")[0]
    return name if name.endswith("__") else name.removesuffix("_")


def _modules(node: Any) -> tuple[ModuleCall, ...]:
    """The calls of modules that `node` lies in, below the whole module."""
    calls, outer = [], ""
    for key, (path, kind) in list(node.meta.get("nn_module_stack", {}).items())[1:]:
        name = kind.rpartition(".")[2]
        role = path.removeprefix(outer).lstrip(".").partition(".")[0]
        calls.append(ModuleCall(key, role, name, is_container=name in _CONTAINERS))
        outer = path
    return tuple(calls)


def _example(value: View | Fixed) -> Any:
    return value.tensor if isinstance(value, Fixed) else torch.zeros(value.shape)


def _evaluated(op: Any, args: Any, kwargs: Any, read: list[Any]) -> Any:
    positional, named = tree_map_only((View, Fixed), _example, (args, kwargs))
    learned = [each for each in read if isinstance(each, Fixed) and each.origin]
    moves = op.is_view or _name(op) in _COPIES
    made = Fixed(None, None, any(each.computed or not moves for each in learned))
    settings = repr([each for each in read if not isinstance(each, View | Fixed)])
    results = op(*positional, **named)

    def fixed(tensor: Any, at: int = 0) -> Fixed:
        if learned and moves and tensor.numel() == learned[0].tensor.numel():
            return replace(made, tensor=tensor, origin=learned[0].origin)
        origin = (*(each.origin for each in learned), _name(op), settings, at)
        return replace(made, tensor=tensor, origin=origin if learned else None)

    if isinstance(results, list | tuple):
        return [fixed(each, at) for at, each in enumerate(results)]
    return fixed(results) if isinstance(results, torch.Tensor) else results
