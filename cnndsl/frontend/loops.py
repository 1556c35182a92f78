"""The passes of a `repeat`, `for` or `each`."""

from collections.abc import Iterator

from cnndsl.frontend.environment import Environment, State
from cnndsl.language import syntax
from cnndsl.language.diagnostics import mistake
from cnndsl.language.values import Value, number_of, show
from cnndsl.network.network import Frame

_PASS_STEPS = 2  # of the expansion's budget


def passes_of(
    loop: syntax.Repeat | syntax.For, current: str, env: Environment, state: State
) -> Iterator[Environment]:
    """What the body sees in each pass. `current` is the node that flows into the loop."""
    evaluator = state.evaluator(env, current)
    passes: Iterator[dict[str, Value]]
    if isinstance(loop, syntax.Repeat):
        count = evaluator.count(loop.times)
        passes = ({} for _ in range(count))
        frame = Frame("repeat", "", f"repeat {count}", loop.span, 0, count)
    else:
        items = evaluator.items(loop.items)
        passes = (_unpack(loop, item) for item in items)
        targets = ", ".join(target.text for target in loop.targets)
        frame = Frame(loop.kind, "", f"{loop.kind} {targets[:60]}", loop.span, 0, len(items))
    state.budget.spend(_PASS_STEPS * frame.count + len(frame.title) // 10, loop.span)
    name = f"{env.space.prefix}{frame.kind}#{state.budget.steps}"
    for index, values in enumerate(passes):
        this = Frame(frame.kind, name, frame.title, loop.span, index, frame.count)
        names = env.names.new_child(values) if values else env.names
        yield env._replace(names=names, frames=(*env.frames, this))


def _unpack(loop: syntax.For, item: Value) -> dict[str, Value]:
    names = [target.text for target in loop.targets]
    if len(names) == 1:
        return {names[0]: item}
    if not isinstance(item, tuple) or len(item) != len(names):
        message = f"`{show(item)}` does not unpack into {number_of(len(names), 'name')}"
        span = loop.targets[0].span.to(loop.targets[-1].span)
        raise mistake("bad-value", message, span, "give each item one value for each name")
    return dict(zip(names, item, strict=True))
