"""A Scene as SVG, with its text kept as text."""

from base64 import b64encode
from html import escape

from cnndsl.views.drawing.scene import Path, Picture, Scene
from cnndsl.views.drawing.text import FORMULA, TYPEFACES, Text, formula_outline

_PEN_MOVES = {1: "M", 2: "L", 3: "Q", 4: "C"}  # by matplotlib's codes


def as_svg(scene: Scene) -> str:
    corner, size = scene.frame()
    left, top, width, height = map(_number, (corner.real, corner.imag, size.real, size.imag))
    fonts = TYPEFACES[scene.texts[0].font].css
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" '
            f'viewBox="{left} {top} {width} {height}" font-family="{fonts}" '
            'text-anchor="middle" stroke-linejoin="round" xml:space="preserve">',
            f'<rect x="{left}" y="{top}" width="{width}" height="{height}" fill="#fff"/>',
            *map(_item, scene.paths),
            *map(_text, scene.texts),
            "</svg>\n",
        ]
    )


def _number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def _points(*points: complex) -> str:
    return " ".join(f"{_number(point.real)} {_number(point.imag)}" for point in points)


def _item(item: Path | Picture) -> str:
    if isinstance(item, Path):
        return "\n".join(map(_path, item.strokes()))
    return (
        f'<image width="1" height="1" preserveAspectRatio="none" image-rendering="optimizeSpeed" '
        f'transform="matrix({_points(item.across, item.down, item.corner)})" '
        'xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'xlink:href="data:image/png;base64,{b64encode(item.png()).decode()}"/>'
    )


def _path(path: Path) -> str:
    steps = "".join(("L" if len(each) == 1 else "C") + _points(*each) for each in path.segments)
    attributes = [f'd="M{_points(path.start)}{steps}{"Z" if path.fill else ""}"']
    attributes.append(f'fill="{path.fill or "none"}"')
    if path.stroke:
        attributes.append(f'stroke="{path.stroke}" stroke-width="{path.width}"')
    if path.dashed:
        attributes.append('stroke-dasharray="3 2"')
    if path.layer is not None:
        attributes.append(f'data-layer="{escape(path.layer)}"')
    return f"<path {' '.join(attributes)}/>"


def _text(text: Text) -> str:
    if text.flush_left:
        return _run(text, text.left, "start")
    if FORMULA not in text.text:
        return _words(text, text.at.real)
    # A viewer's font may be narrower, so words keep to the side where their formula is.
    first, *rest = text.runs()
    return "".join(
        [_run(first, first.at.real + first.width / 2, "end")]
        + [_run(run, run.left, "start") for run in rest]
    )


def _run(run: Text, x: float, anchor: str) -> str:
    if FORMULA not in run.text:
        return _words(run, x, f' text-anchor="{anchor}"')
    formula = run.text.strip(FORMULA)
    steps = "".join(
        _PEN_MOVES[code] + " ".join(f"{each:.3f}" for each in values) if code in _PEN_MOVES else "Z"
        for values, code in formula_outline(formula).iter_segments(simplify=False)
    )
    place = f"matrix({run.size} 0 0 -{run.size} {_points(complex(run.left, run.baseline))})"
    title = f"<title>{escape(formula)}</title>"
    return f'<path d="{steps}" transform="{place}" fill="{run.color}">{title}</path>'


def _words(text: Text, x: float, anchor: str = "") -> str:
    place = f'x="{_number(x)}" y="{_number(text.baseline)}"{anchor}'
    weight = ' font-weight="bold"' if text.bold else ""
    style = f'font-size="{text.size}" fill="{text.color}"{weight}'
    return f"<text {place} {style}>{escape(text.text, quote=False)}</text>"
