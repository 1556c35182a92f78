"""The engine that runs tables of rules."""

from cnndsl import ops
from cnndsl.passes import Rule, Uses, rewrite

X = ops.Input("x", (ops.BATCH, 3))()


def names(program):
    return [each.op.name for each in program.tensors if each.inputs]


def test_the_first_rule_with_a_result_wins_and_its_result_is_rewritten_too():
    rules = [
        Rule(ops.exp, lambda tensor: None),
        Rule((ops.exp, ops.Clip), lambda tensor: ops.log(*tensor.inputs)),
        Rule(ops.exp, lambda tensor: ops.sqrt(*tensor.inputs)),
        Rule(ops.log, lambda tensor: ops.tanh(*tensor.inputs)),
    ]
    program = ops.Program([X], [ops.Clip(0, 1)(ops.sigmoid(ops.exp(X)))])
    assert names(rewrite(program, rules)) == ["tanh", "sigmoid", "tanh"]


def test_a_rule_can_tell_what_it_may_absorb():
    shared, private = ops.exp(X), ops.exp(ops.tanh(X))
    labels = {private: "grow", (shrunk := ops.log(private)): "shrink"}
    program = ops.Program([X], [ops.log(shared), shared, shrunk * 2], labels=labels)
    uses = Uses(program.consumer_counts())

    def cancelled(tensor):
        (x,) = tensor.inputs
        return x.inputs[0] + 0 if x.op == ops.exp and not uses.is_shared(x) else None

    result = rewrite(program, [Rule(ops.log, cancelled)], uses)
    assert names(result) == ["exp", "log", "tanh", "add", "multiply"]
    assert result.labels[result.outputs[2].inputs[0]] == "grow\nshrink"
