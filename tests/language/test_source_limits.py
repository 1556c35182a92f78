from contextlib import suppress

import pytest
from building import analysis_of, error_of, network_of
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import PROGRAM, TOKEN_SOUP, TOKENS

import cnndsl
from cnndsl import limits
from cnndsl.language.diagnostics import Source, SourceError, read_source
from cnndsl.language.format import format_source

RUNAWAYS = {
    "source": "#" * (limits.SOURCE_BYTES + 1),
    "word": "a" * 5000,
    "brackets": "dense " + "(" * 5000 + "1" + ")" * 5000,
    "braces": "repeat 1 {" * 5000 + "}" * 5000,
    "expression": "dense " + "(0 or 1 and not 0 < 1+1*-1**" * 60 + "1" + ")" * 60,
    "recursion": "block b { b }\nb",
    "repeat": "repeat 2000000000 { id }",
    "range": "for i in range(2000000000) { id }",
    "doubling list": "let a = [1]\n" + "let a = [a, a]\n" * 50 + "conv filter=a",
    "deep list": "let a = [1]\n" + "let a = [a]\n" * 2000 + "conv filter=a",
    "number": "dense " + "9" * 900,
    "power": "dense (9**(9**9))",
    "product": "dense (65536*65536)",
    "float": "dropout 1e999",
    "input": "input 100000x100000x3",
    "upsampling": "repeat 40 { upsample 2 }",
    "window": "conv 2000000000 n=1 pad=same",
}


@pytest.mark.parametrize("text", RUNAWAYS.values(), ids=RUNAWAYS)
def test_a_runaway_is_refused(text):
    assert error_of(text).code == "limit"


def test_the_limits_on_layers_and_steps(monkeypatch):
    monkeypatch.setattr(limits, "LAYERS", 50)
    monkeypatch.setattr(limits, "EXPANSION_STEPS", 5000)
    assert len(network_of("repeat 50 { relu }").nodes) == 51
    assert "50 layers" in error_of("repeat 51 { relu }").message
    assert "5,000 steps" in error_of("block b n { if n { b (n-1) | b (n-1) } }\nb 25").message


def test_long_flat_programs_need_no_recursion():
    assert network_of("dense n=" + "+".join("1" * 3000)).output_shapes == [(3000,)]
    assert network_of("if 0 {} " + "else if 0 {} " * 2000 + "else { dense 2 }").outputs == (
        "dense1",
    )
    assert analysis_of("relu | " * 3000).diagnostics == []


def test_the_deepest_expression_fits_inside_the_deepest_blocks():
    deep = "max(1, " * 55 + "2" + ")" * 55
    text = f"block b n {{ if n {{ b (n-1) }} else {{ dense {deep} }} }}\nb 31"
    assert network_of(text).output_shapes == [(2,)]


@pytest.mark.parametrize("content", [b"\xff\xfer\x00", b"#" * (limits.SOURCE_BYTES + 1)], ids=len)
def test_a_file_that_is_no_source_is_named(tmp_path, content):
    (tmp_path / "x.cnn").write_bytes(content)
    with pytest.raises(cnndsl.Error, match=r"x\.cnn"):
        read_source(tmp_path / "x.cnn")


def survives(text):
    analysis = analysis_of(text)
    assert analysis.network or analysis.errors or analysis.blocks
    for diagnostic in analysis.diagnostics:
        assert diagnostic.code != "layer-failed"
        assert "^" in str(diagnostic)
    with suppress(SourceError):
        format_source(Source("net.cnn", text))


@settings(max_examples=600)
@given(st.one_of(st.text(max_size=30), TOKEN_SOUP))
def test_any_text_gives_a_result_or_diagnostics(text):
    survives(text)


@settings(max_examples=100)
@given(PROGRAM, st.integers(0, 10**6), st.integers(0, 6), st.sampled_from(["", *TOKENS]))
def test_a_damaged_program_gives_a_result_or_diagnostics(text, where, cut, insert):
    at = where % len(text)
    survives(text[:at] + insert + text[at + cut :])
    survives(text[:at])
