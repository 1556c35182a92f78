"""Formulas and TikZ, judged by pdflatex."""

import re
import shutil
import subprocess
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageFilter
from views.figures import (
    from_zoo,
    labelled,
    look,
    texts,
)

import cnndsl
from cnndsl.views import tex
from cnndsl.views.drawing import draw

needs_tex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftoppm")), reason="needs pdflatex and Poppler"
)


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout


def compiled(folder, name):
    run(
        "pdflatex",
        "-no-shell-escape",
        "-interaction=nonstopmode",
        "-halt-on-error",
        name,
        cwd=folder,
    )
    return f"{name}.pdf"


def test_only_a_captions_dollars_are_formulas(tmp_path):
    text = r'relu caption="Gate $\theta_i$" | conv 1 n=2 as "$x$" | dense 2 caption="$5 to $6"'
    cnndsl.parse(text).draw(tmp_path / "a.svg")
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert {"Gate ", "$x$", "$5 to $6"} <= set(texts(svg))
    assert r"<title>\theta_i</title>" in svg


@pytest.mark.parametrize(
    "formula",
    [
        r"\input{a}",
        r"\write18{a}",
        "^^5cinput a",
        r"\text{\alpha}",
        r"a}\par{",
        "a%",
        r"a\\b",
        "a^b^c",
    ],
)
def test_a_formula_can_only_set_type(formula):
    assert tex.caption(f"${formula}$") == tex.escape(f"${formula}$")


@needs_tex
def test_tex_prints_names_as_typed_and_sets_formulas(tmp_path):
    names = [r"\input{a}", "a_b & 5% #1", "<a>--|~^", "$x$ [1]", "é 'q' \"r\""]
    formulas = [rf"a\\{each}{{x}}{{y}}" for each in sorted(tex._COMMANDS - {"left", "right"})]
    stages = [f"conv 1 n=2 {labelled(name)}" for name in names]
    stages += [f'conv 1 n=2 caption="${" ".join(formulas[at::12])}$"' for at in range(12)]
    cnndsl.parse(" | ".join([*stages, "div { id, relu }"])).draw(tmp_path / "a.tex")
    printed = run("pdftotext", compiled(tmp_path, "a"), "-", cwd=tmp_path)
    assert "Font Warning" not in (tmp_path / "a.log").read_text("latin-1")
    assert set(names) <= set(printed.splitlines())
    assert "α" in printed and "alpha" not in printed


def test_an_edited_tex_file_is_never_replaced(tmp_path):
    model, file = cnndsl.parse("relu"), tmp_path / "a.tex"
    model.draw(file)
    model.draw(file, legend=True)
    file.write_text(edited := file.read_text().replace("relu", "ReLU"))
    with pytest.raises(cnndsl.Error, match="already exists"):
        model.draw(file)
    assert file.read_text() == edited


def ink(folder, pdf):
    run("pdftoppm", "-r", "216", "-png", "-singlefile", pdf, pdf, cwd=folder)
    return np.asarray(Image.open(folder / f"{pdf}.png").filter(ImageFilter.BoxBlur(6)), float)


@needs_tex
@pytest.mark.parametrize("style", ["graph", "volumes"])
def test_tikz_compiles_alone_to_the_same_picture(tmp_path, style):
    for name in ("tikz.tex", "painted.pdf"):
        draw(from_zoo("siamese"), tmp_path / name, style, look=look("12cm", "serif", legend=True))
    assert re.search(r"Pages: +1\n", run("pdfinfo", compiled(tmp_path, "tikz"), cwd=tmp_path))
    ours, theirs = ink(tmp_path, "painted.pdf"), ink(tmp_path, "tikz.pdf")
    assert ours.shape == theirs.shape and np.abs(ours - theirs).max() < 50


@needs_tex
def test_figures_go_into_one_paper(tmp_path):
    figures = []
    for name, style in product(["detector", "fcn1d", "siamese", "unet3d"], ["graph", "volumes"]):
        draw(from_zoo(name), tmp_path / f"{name}-{style}.tex", style, look=look("17cm"))
        figures.append(rf"\begin{{center}}\input{{{name}-{style}}}\end{{center}}\newpage")
    start = r"\documentclass{article}\usepackage[a4paper,margin=1.99cm]{geometry}\usepackage{tikz}"
    body = [start, r"\begin{document}", *figures, r"\end{document}"]
    (tmp_path / "paper.tex").write_text("\n".join(body))
    compiled(tmp_path, "paper")
    log = (tmp_path / "paper.log").read_text("latin-1")
    assert f"({len(figures)} pages" in log and "Overfull" not in log and "Missing char" not in log


@needs_tex
def test_every_format_puts_an_image_on_the_same_face(cli, tmp_path):
    pixels = np.zeros((32, 32, 3), np.uint8)
    pixels[:16, :16, 0] = pixels[16:, 16:, 2] = 255
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    (tmp_path / "net.cnn").write_text("input 32x32x3 | maxpool 2")
    flags = ["--style", "volumes", "--image", tmp_path / "photo.png", "--backend", "numpy"]
    flags += ["--font", "serif"]  # whose letters are as wide in every format
    (tmp_path / "figures").mkdir()
    for name in ("figures/tikz.tex", "painted.pdf", "a.svg"):
        assert cli("draw", tmp_path / "net.cnn", "-o", tmp_path / name, *flags).exit_code == 0
    assert (tmp_path / "a.svg").read_text("utf-8").count("data:image/png") == 2
    (tmp_path / "paper.tex").write_text(r"\input{figures/tikz}")
    ours, theirs = ink(tmp_path, "painted.pdf"), ink(tmp_path, compiled(tmp_path, "paper"))
    assert (ours[..., 0] - ours[..., 2]).max() > 200 and np.abs(ours - theirs).max() < 90
