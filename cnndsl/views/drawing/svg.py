"""A Scene as SVG, with its text kept as text."""

from html import escape

from cnndsl.views.drawing.scene import Path, Scene, Text

# Text is measured in DejaVu Sans, the widest of these, so it fits in whichever a viewer has.
_FONTS = "Helvetica, Arial, 'Liberation Sans', 'DejaVu Sans', sans-serif"


def as_svg(scene: Scene) -> str:
    corner, size = scene.frame()
    left, top, width, height = map(_number, (corner.real, corner.imag, size.real, size.imag))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" '
            f'viewBox="{left} {top} {width} {height}" font-family="{_FONTS}" '
            'text-anchor="middle" stroke-linejoin="round" xml:space="preserve">',
            f'<rect x="{left}" y="{top}" width="{width}" height="{height}" fill="#fff"/>',
            *map(_path, scene.paths),
            *map(_text, scene.texts),
            "</svg>\n",
        ]
    )


def _number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def _points(*points: complex) -> str:
    return " ".join(f"{_number(point.real)} {_number(point.imag)}" for point in points)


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
    place = f'x="{_number(text.at.real)}" y="{_number(text.baseline)}"'
    weight = ' font-weight="bold"' if text.bold else ""
    style = f'font-size="{text.size}" fill="{text.color}"{weight}'
    return f"<text {place} {style}>{escape(text.text, quote=False)}</text>"
