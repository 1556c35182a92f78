"""`summary` and `compare` as Markdown, LaTeX and CSV; folding; and statistics over data."""

import csv
import json
import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies
from markdown_it import MarkdownIt
from PIL import Image

import cnndsl
from cnndsl.language.diagnostics import printable
from cnndsl.runtime import statistics
from cnndsl.views.table import markdown_table

NESTED = """
block unit n { conv 3 n=n pad=1 | relu }
block stage n { add { unit n | unit n, id } | maxpool 2 }
input 8x8x4 | stage 4 caption="Low" as low | stage 4 | dense 3
"""
needs_tex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and Poppler"
)


def rendered_cells(markdown):
    """Each cell's text as a CommonMark parser reads it. Any markup fails."""
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for cell in cells for part in cell} <= {"text"}
    return ["".join(part.content for part in cell) for cell in cells]


def typeset(table, folder):
    preamble = table.splitlines()[0].removeprefix("% Needs ")
    document = (
        rf"\documentclass{{article}}{preamble}\begin{{document}}\noindent{table}\end{{document}}"
    )
    (folder / "t.tex").write_text(document, "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=folder, input="", check=True)
    assert "Overfull \\vbox" not in (folder / "t.log").read_text("latin-1")
    return subprocess.check_output(["pdftotext", "-layout", "t.pdf", "-"], cwd=folder, text=True)


def test_blocks_fold_below_the_depth():
    model = cnndsl.parse(NESTED)
    low, high, dense = model.summary(depth=0).layers
    assert (low.name, low.kind, low.output, low.caption) == ("low", "stage", (4, 4, 4), "Low")
    assert (low.params, low.macs, low.receptive_field) == (2 * 148, 2 * 64 * 144, (6, 6))
    assert (high.inputs, dense.inputs) == (("low",), (high.name,))
    rows = model.summary(depth=1).layers
    assert [row.kind for row in rows[:4]] == ["unit", "unit", "add", "maxpool"]
    assert rows[2].inputs == ("low.unit2", "input")
    assert model.summary(depth=2) == model.summary()


@pytest.mark.parametrize("name", ["siamese", "fpn", "googlenet", "detector"])
def test_folding_keeps_the_totals_and_names_only_its_own_rows(cli, name):
    whole = json.loads(cli("summary", f"zoo:{name}", "--json").stdout)
    folded = json.loads(cli("summary", f"zoo:{name}", "--json", "--depth", 0).stdout)
    assert len(folded["layers"]) < len(whole["layers"])
    assert (folded["params"], folded["macs"]) == (whole["params"], whole["macs"])
    known = set(folded["inputs"])
    for row in folded["layers"]:
        assert known >= set(row["inputs"]) and row["name"] not in known
        known.add(row["name"])
    assert any(row["shared"] for row in folded["layers"]) == (name == "siamese")


def test_a_spreadsheet_gets_numbers_that_add_up(cli):
    rows = list(csv.DictReader(cli("summary", "zoo:lenet5", "--format=csv").stdout.splitlines()))
    assert sum(int(row["parameters"] or 0) for row in rows) == 61706
    (design,) = csv.DictReader(cli("compare", "zoo:lenet5", "--format=csv").stdout.splitlines())
    assert (design["parameters"], design["weights"]) == ("61706", str(4 * 61706))


def test_a_caption_is_no_formula_to_a_spreadsheet():
    table = cnndsl.parse('dense 2 caption="=SUM(A1,B1)"').summary().table("csv")
    assert list(csv.DictReader(table.splitlines()))[-1]["caption"] == "'=SUM(A1,B1)"


@given(strategies.lists(strategies.sampled_from([*"\\`*_[]()<>|$&~#!-:;\n aé1", "lt", "__"])))
def test_any_text_stays_text_in_markdown(pieces):
    text = "".join(pieces)
    cells = rendered_cells(markdown_table(("name", "size"), [(text, "1")], [1]))
    assert cells == ["name", "size", printable(text).strip(), "1"]


def test_markdown_keeps_a_captions_formula_and_it_holds_no_markup():
    network = r'relu caption="*Gate* $\\theta_i$" | relu caption="$|x| <b> [a](b)$"'
    gate, other = cnndsl.parse(network).summary().table("markdown", ["caption"]).splitlines()[3:5]
    assert gate.strip("| ") == r"\*Gate\* $\theta_i$"
    _, cell = rendered_cells(f"| caption |\n| --- |\n{other}")
    assert cell.replace(" ", "") == r"$\vertx\vert<b>[a](b)$"


def test_markdown_ends_in_the_totals():
    cells = rendered_cells(cnndsl.load("zoo:lenet5").summary().table("markdown"))
    assert cells[-6:] == ["total", "", "", "61,706", "416,520", ""]


@needs_tex
def test_latex_sets_a_caption_as_text_and_maths(tmp_path):
    network = (
        r'dense 2 caption="50% & #1 \\input{x}" as my_head | relu caption="$\\alpha^2 \\mathbb{R}$"'
    )
    page = typeset(cnndsl.parse(network).summary().table("latex"), tmp_path)
    assert r"50% & #1 \input{x}" in page and "α2" in page and "28×28×1" in page


@needs_tex
def test_a_long_latex_table_has_its_header_on_every_page(cli, tmp_path):
    pages = typeset(cli("summary", "zoo:resnet50", "--format=latex").stdout, tmp_path).split("\f")
    assert len(pages) > 3 and all("multiply-adds" in page for page in pages[:-1])
    assert "25,557,032" in pages[-2]


@pytest.mark.parametrize("at_once", [1, 1000, 1 << 23])
def test_statistics_are_over_all_samples_however_they_are_batched(monkeypatch, at_once):
    monkeypatch.setattr(statistics, "_VALUES_AT_ONCE", at_once)
    data = np.random.default_rng(0).normal(size=(11, 5, 5, 4)).astype(np.float32)
    data[..., 1:3] = -1
    data[9, 4, 4, 2] = 1  # firing once anywhere is enough, so only channel 1 is dead
    data[..., 3] += 1e4 + np.arange(11)[:, None, None]
    summary = cnndsl.parse("input 5x5x4 | relu | flatten").summary(data=data)
    values = data.clip(0).astype(float)
    moments = {"mean": values.mean(), "std": values.std()}
    assert summary.samples == 11
    assert summary.layers[0].statistics == pytest.approx({**moments, "dead": 1 / 4}, rel=1e-9)
    assert summary.layers[1].statistics["dead"] == np.mean(~values.any(0))


def test_statistics_hold_a_few_samples_at_a_time(monkeypatch):
    monkeypatch.setattr(statistics, "_VALUES_AT_ONCE", 1 << 18)
    model = cnndsl.parse("input 16x16x1 | conv 1 n=256 | relu", backend="numpy")
    tracemalloc.start()
    model.summary(data=np.ones((200, 16, 16, 1), np.float32))  # each layer gives 52 MB in all
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_the_command_measures_files_and_stops_at_a_damaged_one(cli, tmp_path):
    (model := tmp_path / "net.cnn").write_text("input 4x4x1 | maxpool 2")
    (folder := tmp_path / "photos").mkdir()
    for grey in (10, 30):
        Image.new("L", (9, 9), grey).save(folder / f"{grey}.png")
    row = cli("summary", model, folder).stdout.splitlines()[3]
    assert row.split()[-3:] == ["20.0", "10.0", "0.0%"]
    (folder / "30.png").write_text("no picture")
    result = cli("summary", model, folder)
    assert (result.exit_code, result.stdout) == (1, "") and "30.png" in result.stderr


def test_json_has_null_for_nan(cli, tmp_path):
    (model := tmp_path / "net.cnn").write_text("input 2 | log")
    np.savez(data := tmp_path / "d.npz", x_train=np.ones((3, 2)), x_test=-np.ones((3, 2)))
    result = cli("summary", model, data, "--json", "--backend=numpy")
    assert json.loads(result.stdout)["layers"][0]["statistics"]["mean"] is None


def test_columns_are_picked_by_title(cli):
    table = cli("summary", "zoo:lenet5", "--format=markdown", "--columns=layer, parameters").stdout
    cells = rendered_cells(table)
    assert cells[:2] + cells[-2:] == ["layer", "parameters", "total", "61,706"]
    result = cli("summary", "zoo:lenet5", "--columns=params")
    assert result.exit_code == 1 and "multiply-adds" in result.stderr


@pytest.mark.parametrize(
    "flags",
    [["--pretrained"], ["--json", "--format=csv"], ["--json", "--columns=kind"], ["--depth=-1"]],
)
def test_flags_that_cannot_apply_are_refused(cli, flags):
    assert cli("summary", "zoo:resnet18", *flags).exit_code == 2
