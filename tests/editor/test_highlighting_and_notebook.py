import json
import re
import sys
from importlib.resources import files

import pytest
from pygments.lexers import get_lexer_for_filename
from pygments.token import Comment, Error, Keyword, Name, Number, String

import cnndsl
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Source
from cnndsl.language.parser import KEYWORDS, parse

LEXER = get_lexer_for_filename("model.cnn")


def test_the_lexer_finds_the_stages_that_the_parser_does(examples):
    paths = list(examples.rglob("*.cnn"))
    assert len(paths) > 10
    for path in paths:
        source = Source(path.name, path.read_text(encoding="utf-8"))
        tokens = list(LEXER.get_tokens(source.text))
        stages = [e for e in syntax.walk(parse(source).statements) if isinstance(e, syntax.Stage)]
        assert [text for kind, text in tokens if kind is Name.Function] == [
            each.name.text for each in stages
        ], path
        assert "".join(text for _, text in tokens) == source.text
        assert all(kind is not Error for kind, _ in tokens)


def test_each_kind_of_word_has_its_colour():
    text = 'use "a#.cnn"\nBlock b k { Conv 5×5 n=in.c bias=false as out | @out }  # note'
    kinds = {text: kind for kind, text in LEXER.get_tokens(text)}
    assert kinds.items() >= {
        ('"a#.cnn"', String),
        ("Block", Keyword),
        ("b", Name.Class),
        ("Conv", Name.Function),
        ("5×5", Number),
        ("n", Name.Attribute),
        ("in.c", Name.Builtin),
        ("false", Keyword.Constant),
        ("out", Name.Label),
        ("@out", Name.Label),
        ("# note", Comment.Single),
    }


def test_each_is_a_keyword_only_in_its_form():
    text = "concat { each a, b in x { conv @low.conv1.h n=here.c } } | each 3"
    tokens = list(LEXER.get_tokens(text))
    assert [kind for kind, word in tokens if word == "each"] == [Keyword, Name.Function]
    assert {(Name.Label, "@low.conv1.h"), (Name.Builtin, "here.c"), (Name, "b")} <= set(tokens)


def test_the_lexer_recovers_from_an_open_bracket():
    assert (Name.Function, "relu") in list(LEXER.get_tokens("conv 3 n=(2 $ | relu"))


def test_the_textmate_grammar_has_the_parsers_keywords(examples):
    text = files("cnndsl_grammars").joinpath("cnn.tmLanguage.json").read_text(encoding="utf-8")
    grammar = json.loads(text)
    assert set(re.findall(r'"#([\w-]+)"', text)) == grammar["repository"].keys()
    assert {frozenset(each.split("|")) for each in re.findall(r"and\|[a-z|]+", text)} == {KEYWORDS}
    extension = json.loads((examples.parent / "grammars" / "package.json").read_text())
    assert extension["contributes"]["grammars"][0]["scopeName"] == grammar["scopeName"]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    assert shell.run_cell("%load_ext cnndsl").success
    yield shell
    InteractiveShell.clear_instance()


def test_a_cell_gives_a_model_and_its_diagram(shell):
    result = shell.run_cell("%%cnn net\nconv 5x5 n=10 | maxpool 2 | dense 10")
    assert isinstance(result.result, cnndsl.Model)
    assert shell.user_ns["net"].summary().params == 14_670
    assert "<svg" in shell.display_formatter.format(result.result)[0]["image/svg+xml"]


def test_a_cell_shows_warnings_and_mistakes_as_check_does(shell, capsys):
    assert shell.run_cell("%%cnn\nconv 3 n=8 | batchnorm").success
    assert "warning[" in capsys.readouterr().err
    assert not shell.run_cell("%%cnn net\nconv 99 n=8").success
    shown = capsys.readouterr()
    assert "error[window-too-large]" in shown.err
    assert "Traceback" not in shown.out + shown.err
    assert "net" not in shell.user_ns
    assert not shell.run_cell("%%cnn conv 3 n=8\nrelu").success
