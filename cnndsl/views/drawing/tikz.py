"""A Scene as TikZ, to be edited by hand: named colours and styles, and text as nodes."""

import logging
import pathlib
import re
from collections import Counter
from zlib import crc32

from cnndsl.files import write_bytes, write_text
from cnndsl.files.permission import require_writable
from cnndsl.views import tex
from cnndsl.views.drawing.look import BLOCK, FRAME, INSIDE_FRAME, SHARED_FRAME, Look
from cnndsl.views.drawing.scene import Path, Picture, Scene
from cnndsl.views.drawing.text import FORMULA, INK, MUTED, TYPEFACES, Text

_START = r"""% Compile this file alone, or \input it in a document that loads PACKAGES.
% Coordinates are in points (bp) from the top left corner.
\expandafter\ifx\csname @nodocument\endcsname\relax \let\cnndslend\relax \else
  \documentclass{article}
  \usepackage[papersize={WIDTHbp,HEIGHTbp},margin=0pt]{geometry}
  \usepackage{PACKAGES}
  \pagestyle{empty}\parindent=0pt\topskip=0pt\hfuzz=1pt\vfuzz=1pt
  \def\cnndslend{\end{document}}
  \begin{document}
\fi
\begingroup"""
_COLOR_NAMES = {INK: "ink", MUTED: "muted", BLOCK: "block", SHARED_FRAME: "shared"}
_COLOR_NAMES |= {FRAME: "frame", INSIDE_FRAME: "inside"}
_PAST_PDFLATEX = re.compile("[^\0-ſ–—‘’“”]")


def write_tikz(scene: Scene, look: Look, path: pathlib.Path) -> None:
    """With its pictures in a folder beside it. A file that has been edited is not replaced."""
    require_writable(path, made_by_us=_is_unedited)
    corner, size = scene.frame()
    writer = _Writer(look, corner, re.sub(r"[^\w-]", "-", path.stem, flags=re.ASCII) + "-pictures")
    body = [
        *(writer.path(it) if isinstance(it, Path) else writer.picture(it) for it in scene.paths),
        *map(writer.text, scene.texts),
    ]
    if _PAST_PDFLATEX.search("".join(body)):
        logging.getLogger("cnndsl").warning(
            "some letters are not in pdflatex's fonts; change the font in the figure's text styles"
        )
    has_formulas = any(FORMULA in text.text for text in scene.texts)
    start = _START.replace("PACKAGES", "tikz,amsmath,amssymb" if has_formulas else "tikz")
    lines = [
        start.replace("WIDTH", f"{size.real:.2f}").replace("HEIGHT", f"{size.imag:.2f}"),
        *[r"\graphicspath{{\CurrentFilePath/}}%"] * bool(writer.pictures),
        *(rf"\definecolor{{{it}}}{{HTML}}{{{rgb[1:]}}}%" for it, rgb in writer.colors.items()),
        r"\begin{tikzpicture}[x=1bp, y=-1bp, line join=round, inner sep=0pt, anchor=base,",
        *(f"  {name}/.style={{{style}}}," for style, name in writer.styles.items()),
        "]",
        rf"\useasboundingbox (0,0) rectangle ({size.real:.2f},{size.imag:.2f});",
        *body,
        r"\end{tikzpicture}\endgroup\cnndslend",
    ]
    for name, content in writer.pictures.items():
        write_bytes(path.parent / name, content)
    source = "\n".join(lines) + "%\n"
    write_text(path, f"{_signature(source)}\n{source}")


def _signature(source: str) -> str:
    return (
        f"% Drawn by cnndsl ({crc32(source.encode()):08x}), which will not replace an edited copy."
    )


def _is_unedited(path: pathlib.Path) -> bool:
    first, _, rest = path.read_text("utf-8", errors="replace").partition("\n")
    return first == _signature(rest) or not first + rest


class _Writer:
    """Gives a line for each item, and gathers the colours, styles and pictures that they use."""

    def __init__(self, look: Look, origin: complex, folder: str) -> None:
        self.look, self.origin, self.folder = look, origin, folder
        self.colors: dict[str, str] = {}
        self.styles: dict[str, str] = {}
        self.pictures: dict[str, bytes] = {}
        self.color_names = dict(_COLOR_NAMES)
        self.uses: Counter[str] = Counter()

    def _numbered(self, name: str) -> str:
        self.uses[name] += 1
        return f"{name}-{self.uses[name]}" if self.uses[name] > 1 else name

    def _color(self, rgb: str) -> str:
        if rgb in ("#fff", "#ffffff"):
            return "white"
        if rgb in self.look.tints:
            family, shade = self.look.tints[rgb]
            self.colors[family] = self.look.colors[family].upper()
            return f"{family}!{round(100 - 100 * abs(shade))}{'!black' * (shade < 0)}"
        if rgb not in self.color_names:
            self.color_names[rgb] = self._numbered("accent")
        self.colors[self.color_names[rgb]] = rgb.upper()
        return self.color_names[rgb]

    def _style(self, name: str, options: list[str]) -> str:
        style = ", ".join(options)
        if style not in self.styles:
            self.styles[style] = self._numbered(name)
        return self.styles[style]

    def _point(self, point: complex) -> str:
        x, y = (point - self.origin).real, (point - self.origin).imag
        return f"({round(x, 1) + 0:g},{round(y, 1) + 0:g})"

    def path(self, path: Path) -> str:
        options = [f"fill={self._color(path.fill)}"] if path.fill else []
        if path.stroke:
            options += [f"draw={self._color(path.stroke)}", f"line width={path.width:g}bp"]
        options += ["dash pattern=on 3bp off 2bp"] * path.dashed + ["-latex"] * path.arrow
        options += [f"rounded corners={path.radius:g}bp"] if path.radius else []
        color = self._color(path.fill or path.stroke or INK).split("!")[0]
        kind = "arrow" if path.arrow else "box" if path.fill else "line"
        style = self._style(f"{'dashed ' * path.dashed}{color} {kind}", options)
        if path.radius is not None:
            corner, size = Scene([path]).bounds()
            steps = [self._point(corner), "rectangle", self._point(corner + size)]
        else:
            steps = [self._point(path.start)]
            for segment in path.segments:
                form = "-- {}" if len(segment) == 1 else ".. controls {} and {} .. {}"
                steps.append(form.format(*map(self._point, segment)))
            steps += ["-- cycle"] * bool(path.fill)
        remark = f" % {tex.escape(path.layer)}" if path.layer else ""
        return rf"\path[{style}] {' '.join(steps)};{remark}"

    def picture(self, picture: Picture) -> str:
        content = picture.png()
        name = f"{self.folder}/{crc32(content):08x}.png"  # so that it replaces no other
        self.pictures[name] = content
        # A 100 bp square, sheared from its bottom left corner in TeX's axes, where y is up.
        right, up = picture.across.conjugate() / 100, -picture.down.conjugate() / 100
        matrix = ",".join(f"{each:.3f}" for each in (right.real, right.imag, up.real, up.imag))
        place = f"cm={{{matrix},{self._point(picture.corner + picture.down)}}}"
        image = rf"\includegraphics[width=100bp,height=100bp]{{{name}}}"
        return rf"\node[anchor=south west, outer sep=0pt, {place}] {{{image}}};"

    def text(self, text: Text) -> str:
        face = f"{{{TYPEFACES[text.font].tex}}}{{{'b' if text.bold else 'm'}}}{{n}}"
        words = tex.joined(text.text.split(FORMULA))
        # TeX has its maths fonts only in whole points.
        size = f"{int(text.size)}pt" if "$" in words else f"{text.size:g}bp"
        font = rf"font=\fontsize{{{size}}}{{0}}\usefont{{T1}}{face}"
        color = self._color(text.color)
        name = f"{'bold ' * text.bold}{color.split('!')[0]} text"
        style = self._style(name, [f"text={color}", font])
        style += ", anchor=base west" * text.flush_left
        at = self._point(complex(text.left if text.flush_left else text.at.real, text.baseline))
        return rf"\node[{style}] at {at} {{{words}}};"
