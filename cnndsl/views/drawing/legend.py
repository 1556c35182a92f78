"""The key under a figure: the colours and marks that it uses, and what it leaves out."""

from dataclasses import replace

from cnndsl.views.drawing.look import Look
from cnndsl.views.drawing.scene import KEY_SIZE, Scene
from cnndsl.views.drawing.text import MUTED

_ROW, _GAP = 12, 10
_NARROWEST = 230  # to which a narrow figure's key may spread


def add_legend(scene: Scene, look: Look, note: str) -> None:
    corner, size = scene.bounds()
    room = look.room if look.width else max(size.real, _NARROWEST)
    families = [family for family in look.colors if family in scene.keys]
    names = dict.fromkeys([*families, *scene.keys]) if look.legend else {}
    rows: list[list[tuple[str, float]]] = []
    for name in names:
        width = KEY_SIZE.real + 3 + look.text(name).width + _GAP
        if not rows or sum(each for _, each in rows[-1]) + width - _GAP > room:
            rows.append([])
        rows[-1].append((name, width))
    top = corner + complex(size.real / 2, size.imag + _GAP)
    for row in rows:
        at = top - (sum(width for _, width in row) - _GAP) / 2
        for name, width in row:
            text = look.text(name)
            scene.paths.append(scene.keys[name].moved(at))
            scene.texts.append(
                replace(text, at=at + KEY_SIZE + 3 - 4j + text.width / 2, flush_left=True)
            )
            at += width
        top += _ROW * 1j
    if note:
        scene.write(look.text(note, color=MUTED).wrapped(room), top)
