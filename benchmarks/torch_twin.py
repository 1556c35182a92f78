"""A network as a PyTorch user would write it: plain `torch.nn` layers, with the same weights."""

import operator

import torch
from torch import fx, nn

from cnndsl import ops

SIMPLE = {"relu": nn.ReLU, "relu6": nn.ReLU6, "flatten": nn.Flatten, "dropout": nn.Identity}
SIMPLE |= {"gelu": nn.GELU, "silu": nn.SiLU, "sigmoid": nn.Sigmoid}


class Attention(nn.Module):
    """As timm writes it, on a channels-first map."""

    def __init__(self, channels, heads):
        super().__init__()
        self.heads = heads
        self.qkv, self.proj = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)

    def forward(self, x):
        qkv = self.qkv(x.flatten(2).transpose(1, 2)).unflatten(2, (3, self.heads, -1))
        y = nn.functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4).unbind())
        return self.proj(y.transpose(1, 2).flatten(2)).transpose(1, 2).unflatten(2, x.shape[2:])


def twin(model):
    graph, modules, values = fx.Graph(), {}, {}
    for index, node in enumerate(model.network):
        inputs = tuple(values[name] for name in node.inputs)
        if not inputs:
            assert not node.arguments, "the twin does not standardise"
            values[node.name] = graph.placeholder("x")
        elif node.kind in ("add", "mul"):
            values[node.name] = graph.call_function(getattr(operator, node.kind), inputs)
        elif node.kind == "concat":
            values[node.name] = graph.call_function(torch.cat, (inputs, 1))
        else:
            if node.kind == "dense":
                inputs = (graph.call_function(torch.flatten, (*inputs, 1)),)
            modules[f"layer{index}"] = module = _module(node, model.weights)
            weights = {
                w.key.removeprefix(f"{node.owner}."): torch.tensor(model.weights[w.key])
                for w in node.weights
            }
            module.load_state_dict(weights, strict=False)
            values[node.name] = graph.call_module(f"layer{index}", inputs)
    graph.output(values[model.network.outputs[0]])
    return fx.GraphModule(modules, graph)


def _module(node, weights):
    if node.kind in SIMPLE:
        return SIMPLE[node.kind]()

    def of_rank(name):
        return getattr(nn, f"{name}{max(node.dims, 1)}d")

    if node.kind == "attention":
        return Attention(node.shape[-1], node.arguments["heads"])
    if node.kind == "batchnorm":
        return of_rank("BatchNorm")(node.shape[-1], node.arguments.get("eps", 1e-5))
    if node.kind == "avgpool" and node.arguments["size"] == "global":
        return of_rank("AdaptiveAvgPool")(1)
    bias = f"{node.name}.bias" in weights
    if node.kind == "dense":
        return nn.Linear(*weights[f"{node.name}.weight"].shape[::-1], bias)
    sliding = next(each for each in node.program.tensors if isinstance(each.op, ops.Sliding))
    window = sliding.op.window
    before, after = window.pad[: node.dims], window.pad[node.dims :]
    geometry = {
        "kernel_size": window.size,
        "stride": window.stride,
        "padding": before if before == after else "same",
        "dilation": window.dilation,
    }
    if node.kind == "maxpool":
        return of_rank("MaxPool")(**geometry, ceil_mode=window[0].ceil)
    name = {"conv": "Conv", "convtranspose": "ConvTranspose"}[node.kind]
    channels = sliding.inputs[0].channels, sliding.channels
    return of_rank(name)(*channels, **geometry, groups=sliding.op.groups, bias=bias)
