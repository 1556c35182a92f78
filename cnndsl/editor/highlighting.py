"""A Pygments lexer, so that Sphinx, MkDocs and `pygmentize` colour `.cnn` files."""

# Pygments' stubs leave `bygroups` untyped.
# mypy: disable-error-code="no-untyped-call"

from typing import ClassVar

from pygments.lexer import RegexLexer, bygroups, default, include, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

from cnndsl.language.parser import KEYWORDS

_NAME = r"[^\W\d]\w*"
_SPACE = r"[^\S\n]"
_STRING = r'"(?:[^"\\\n]|\\.)*"?'
_EACH = rf"each(?=(?:{_SPACE}+\w+(?: *, *\w+)*{_SPACE}+| *\([\w ,]+\) *)in\b(?!\.| *=))"
_KEYWORD = rf"(?i:{'|'.join(sorted(KEYWORDS))})\b"


class CnnLexer(RegexLexer):
    """Any name that starts a stage is coloured as a layer, since layers are not keywords."""

    name = "cnndsl"
    aliases: ClassVar = ["cnn", "cnndsl"]
    filenames: ClassVar = ["*.cnn"]
    mimetypes: ClassVar = ["text/x-cnndsl"]

    tokens: ClassVar = {
        "root": [
            (r"[\s\ufeff\u200b]+", Text.Whitespace),
            (r"#.*", Comment.Single),
            (r"[|{},]", Punctuation),
            (
                rf"(?i)((?:shared{_SPACE}+)?block)({_SPACE}+)({_NAME})",
                bygroups(Keyword, Text.Whitespace, Name.Class),
                "stage",
            ),
            (rf"(?i)for\b|{_EACH}", Keyword, ("stage", "targets")),
            (rf"(?!{_KEYWORD}){_NAME}", Name.Function, "stage"),
            default("stage"),
        ],
        "stage": [
            (r"[\n]", Text.Whitespace, "#pop"),
            (r"[|{},]", Punctuation, "#pop"),
            include("value"),
        ],
        "targets": [(r"(?i)in\b", Keyword, "#pop"), include("brackets_inside")],
        "brackets": [(r"[)\]]", Punctuation, "#pop"), include("brackets_inside")],
        "brackets_inside": [
            (r"(?=[|{}])", Text, "#pop"),
            (r"\n", Text.Whitespace),
            (r",", Punctuation),
            include("value"),
        ],
        "value": [
            (rf"(?:{_SPACE}|[\ufeff\u200b])+", Text.Whitespace),
            (r"#.*", Comment.Single),
            (
                rf"(?i)(as)({_SPACE}+)({_NAME}|{_STRING})",
                bygroups(Keyword, Text.Whitespace, Name.Label),
            ),
            (rf"@(?:{_NAME}|{_STRING})?(?:\.(?:{_NAME}|{_STRING}))*", Name.Label),
            (_STRING, String),
            (rf"(?i)in\.\w+|here\.{_NAME}", Name.Builtin),
            (rf"{_NAME}(?={_SPACE}*=(?!=))", Name.Attribute),
            (_KEYWORD, Keyword),
            (words(("true", "false", "none"), prefix="(?i)", suffix=r"\b"), Keyword.Constant),
            (rf"{_NAME}(?=\()", Name.Builtin),
            (_NAME, Name),
            (r"[0-9]+(?:(?:[xX]| *× *)[0-9]+)+", Number),
            (r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?", Number),
            (r"[-−+*/%<>=!]+", Operator),
            (r"[(\[]", Punctuation, "brackets"),
            (r"[)\]]", Punctuation),
        ],
    }
