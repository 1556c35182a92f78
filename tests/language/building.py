from cnndsl.analysis.checking import analyse
from cnndsl.frontend.build import build
from cnndsl.language.diagnostics import Source
from cnndsl.plugging.registry import installed


def network_of(text, *shapes):
    return build(Source("net.cnn", text), installed().layers, *shapes)


def analysis_of(text, *shapes):
    return analyse(Source("net.cnn", text), installed().layers, *shapes)


def error_of(text, *shapes):
    """The one error that a mistake must give."""
    [error] = analysis_of(text, *shapes).errors
    return error


def graph_of(text):
    """All that defines a network, in a form that compares."""
    network = network_of(text)
    nodes = [(n.name, n.kind, repr(n.arguments), n.inputs, n.shape) for n in network]
    return nodes, network.outputs
