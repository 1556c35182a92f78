"""Text from a network's file as TeX. It stays text, but for the formulas of a caption."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from cnndsl.language.diagnostics import printable

# A formula may use only these, which plain LaTeX and matplotlib both set, and which only set type.
_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"""
_OTHERS = """varepsilon vartheta varphi ell infty partial nabla prime top perp times cdot div pm mp
ast star circ bullet oplus ominus otimes odot cup cap wedge vee in notin subset subseteq leq geq neq
approx sim simeq equiv propto ll gg mid to rightarrow leftarrow leftrightarrow Rightarrow uparrow
downarrow mapsto ldots cdots dots sum prod int log ln exp sin cos tanh max min arg lim det frac sqrt
hat widehat tilde widetilde bar overline vec dot mathrm mathbf mathit mathsf mathtt mathcal mathbb
text operatorname left right langle rangle lfloor rfloor lceil rceil forall exists quad"""
_COMMANDS = {*_GREEK.split(), *_OTHERS.split(), *"{}|,;!% "}
_FORMULA_CHARACTERS = re.compile(r"[A-Za-z0-9 +\-*/=<>()\[\]{}|.,:;!?'^_]*")
_ABOVE = r"\\(sqrt|(wide)?(hat|tilde)|bar|overline|vec|dot)(?![A-Za-z])"
# What matplotlib would take. TeX reads ^^5c as a backslash, and the rest would stop it.
_NOT_FOR_TEX = re.compile(
    rf"\^\^|\\text(?! *\{{[^\\{{}}^_]*\}})|([_^]|{_ABOVE}) *({_ABOVE}|\\left|\\operatorname|')"
    r"|\^ *(\\[A-Za-z]+|\{[^{}]*\}|.) *'"
)
# Pandoc's rule, by which "from $5 to $6" holds no formula.
_FORMULA = re.compile(r"(?<!\\)\$(?!\s)([^$]+)(?<![\s\\])\$(?!\d)")
# A string reads the start of \theta or \frac as a control code.
_STRING_ESCAPES = str.maketrans({"\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\t": r"\t"})

_SPELLINGS = {
    **{each: f"\\{each}" for each in "#$%&_{}"},
    **{each: f"{{{each}}}" for each in "[]*"},  # after \\ or \item, they would be arguments
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    '"': r"{\fontencoding{T1}\selectfont\textquotedbl}",
    "×": r"\texttimes{}",
    "…": r"\dots{}",
    "→": r"$\rightarrow$",
    "−": "$-$",
    "÷": r"$\div$",
    **{
        unicodedata.lookup(f"GREEK {case} LETTER {name.replace('bda', 'da')}"): f"$\\{name}$"
        for name in _GREEK.split()
        for case in ["SMALL" if name.islower() else "CAPITAL"]
    },
}


def escape(text: str) -> str:
    """TeX that prints `text` as it is."""
    spelled = "".join(_SPELLINGS.get(each, each if each.isprintable() else " ") for each in text)
    return re.sub(r"([-,])(?=\1)", r"\1{}", spelled)  # which would be ligatures


def caption(text: str) -> str:
    """TeX that prints `text` with each `$…$` as a formula."""
    return joined(split_formulas(text))


def joined(parts: Sequence[str]) -> str:
    return "".join(f"${part}$" if at % 2 else escape(part) for at, part in enumerate(parts))


@lru_cache(maxsize=1024)  # a figure is laid out several times, and must warn once
def split_formulas(text: str) -> Sequence[str]:
    """Text and formulas in turn. With a formula that cannot be set, all of it is text."""
    text = printable(text.translate(_STRING_ESCAPES))
    parts = _FORMULA.split(text)
    if fault := next(filter(None, map(_fault, parts[1::2])), None):
        message = "the caption `%s` is shown as typed, since %s"
        logging.getLogger("cnndsl").warning(message, text, fault)
        return [text]
    return [part if at % 2 else part.replace(r"\$", "$") for at, part in enumerate(parts)]


def _fault(formula: str) -> str | None:
    from matplotlib.mathtext import MathTextParser

    command = r"\\([A-Za-z]+|.)"
    if unknown := [each for each in re.findall(command, formula) if each not in _COMMANDS]:
        return f"a formula cannot use \\{unknown[0]}"
    if odd := _FORMULA_CHARACTERS.sub("", re.sub(command, "", formula)):
        return f"a formula cannot hold `{odd[0]}`"
    with suppress(ValueError, RecursionError):
        if not _NOT_FOR_TEX.search(formula) and MathTextParser("path").parse(f"${formula}$").glyphs:
            return None
    return "its formula is not well formed"
