"""Predictions as text for people and as JSON for programs, printed as they come."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cnndsl.cli.terminal import show
from cnndsl.network.network import Network
from cnndsl.ops import Array, show_shape
from cnndsl.prediction import Prediction
from cnndsl.runtime.decoding import Guess

_MOST_PRINTED = 256
_WIDEST_MATRIX = 16
_LONGEST_LIST = 32
_MOST_IN_JSON = 4096


def show_layers(network: Network) -> None:
    width = max(len(node.name) for node in network)
    for node in network:
        show(f"{node.name:<{width}}  {show_shape(node.shape)}")
    show()


def show_predictions(predictions: Iterable[Prediction]) -> None:
    for each in predictions:
        source = _one_line(each.source)
        for name in (names := each.outputs | each.answers):
            answer, values = each.answers.get(name), each.outputs.get(name)
            start = f"{name}: " if len(names) > 1 else ""
            if answer and "boxes" in answer:
                show(f"{source}: {start}{_boxes_in_words(answer['boxes'])}")
                continue
            if answer:
                show(f"{source}: {start}{_one_line(_in_words(answer))}")
            if values is not None and (not answer or _says_more(values, answer)):
                size = show_shape(values.shape) if values.ndim > 1 else f"a list of {values.size}"
                show(f"{source}: {name} is {size}{_described(values)}")


def _says_more(values: Array, answer: Mapping[str, Any]) -> bool:
    """A map is no part of a short answer, but the scores behind a mask tell a reader nothing."""
    return values.size > values.shape[-1] and "mask" not in answer


def _boxes_in_words(boxes: Sequence[Mapping[str, Any]]) -> str:
    lines = [f"{len(boxes) or 'no'} box{'' if len(boxes) == 1 else 'es'}"]
    for each in boxes:
        corners = ", ".join(str(round(it)) for it in each["box"])
        lines.append(f"{_one_line(each['label'])} ({each['score']:.1%}) at [{corners}]")
    return "\n  ".join(lines)


def _in_words(value: Any) -> str:
    if isinstance(value, Mapping):
        shown = {k: v for k, v in value.items() if not _is_larger(v, _LONGEST_LIST)}
        return ", ".join(
            " | ".join(map(_in_words, v)) if _is_top(v) else f"{k} {_nested(v)}"
            for k, v in shown.items()
        )
    if isinstance(value, Guess):
        return f"{value.label} ({value.probability:.1%})"
    if isinstance(value, np.ndarray | np.generic):
        return _in_words(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_nested, value))}]"
    return _number(value) if isinstance(value, float) else str(value)


def _nested(value: Any) -> str:
    return f"({_in_words(value)})" if isinstance(value, Mapping) else _in_words(value)


def _is_top(value: Any) -> bool:
    return isinstance(value, tuple) and any(isinstance(each, Guess) for each in value)


def _is_larger(value: Any, most: int) -> bool:
    return isinstance(value, np.ndarray) and value.size > most


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def _described(values: Array) -> str:
    """The numbers themselves where they fit on a screen, and otherwise their range."""
    if values.size == values.shape[-1] <= _LONGEST_LIST:
        return "\n  " + "  ".join(map(_number, values.ravel().tolist()))
    if values.ndim != 3 or values.size > _MOST_PRINTED or values.shape[1] > _WIDEST_MATRIX:
        with np.errstate(all="ignore"):
            low, high, mean = map(_number, (values.min(), values.max(), values.mean()))
        return f", from {low} to {high}, mean {mean}"
    return "".join(f"\n  {line}" for line in _matrices(values))


def _matrices(values: Array) -> Iterator[str]:
    width = max(len(_number(value)) for value in values.ravel().tolist())
    for channel, matrix in enumerate(values.transpose(2, 0, 1).tolist()):
        if values.shape[2] > 1:
            yield f"channel {channel}"
        for row in matrix:
            yield "  ".join(_number(value).rjust(width) for value in row)


def _number(value: float) -> str:
    return f"{value + 0.0:.5g}"  # Adding zero drops the sign of -0.


def show_json_results(
    heading: dict[str, Any], predictions: Iterable[Prediction], output: str | None
) -> None:
    """One JSON object, written a result at a time so that a large folder needs no memory."""
    opening = json.dumps({**heading, "results": []}).removesuffix("]}")
    started, files = False, []
    try:
        for each in predictions:
            show(f"{',' if started else opening}\n{json.dumps(_as_json(each))}", end="")
            started = True
        files = [output] if output else []
    finally:
        if started:
            show(f'\n], "files": {json.dumps(files)}}}')


def _as_json(prediction: Prediction) -> dict[str, Any]:
    """An output has its `top` classes or `boxes`, and the rest that is decoded as `answer`."""
    outputs = []
    for name in (names := prediction.outputs | prediction.answers):
        values = prediction.outputs.get(name)
        raw = {} if values is None else {"shape": values.shape, "values": values}
        answer = dict(prediction.answers.get(name, {}))
        decoded = {"top": answer.pop("top")} if _is_top(answer.get("top")) else {}
        decoded |= {"boxes": answer.pop("boxes")} if "boxes" in answer else {}
        decoded = _plain(decoded | ({"answer": answer} if answer else {}))
        if len(names) == 1 and decoded.keys() & {"top", "boxes"}:
            return {"source": prediction.source, **decoded}
        outputs.append(_plain({"name": name, **raw}) | decoded)
    return {"source": prediction.source, **({} if outputs[1:] else decoded), "outputs": outputs}


def _plain(value: Any) -> Any:
    """As JSON values, which have no NaN or infinity. Large arrays are left out."""
    if isinstance(value, Mapping):
        return {str(k): _plain(v) for k, v in value.items() if not _is_larger(v, _MOST_IN_JSON)}
    if isinstance(value, Guess):
        return {"class": value.index, "label": value.label, "probability": value.probability}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, np.ndarray | np.generic | float):
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = np.where(np.isfinite(array), array, np.array(None))
        return array.tolist()
    return value
