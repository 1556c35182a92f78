"""Lays lines out as ruff does, and drops needless brackets and arithmetic."""

import ast
import re
import textwrap

from cnndsl_plugins.torch_source.templates import literal

WIDTH = 88
_INDENT = "    "
_MOST_ROWS = 12  # a table of more is packed, and ruff is told to leave it so


def _is_number(node: ast.AST, value: int) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int and node.value == value


def _is_simple(node: ast.AST | None) -> bool:
    while isinstance(node, ast.UnaryOp):
        node = node.operand
    return node is None or isinstance(node, ast.Name | ast.Constant)


class _Tidy(ast.NodeTransformer):
    """A Name can hold any text, which `ast.unparse` then writes as it is."""

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Name(literal(node.value)) if isinstance(node.value, str | float) else node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        parts = (
            f"{{{ast.unparse(self.visit(each.value))}}}"
            if isinstance(each, ast.FormattedValue)
            else ast.literal_eval(each)
            for each in node.values
        )
        return ast.Name(f'f"{"".join(parts)}"')

    def visit_Slice(self, node: ast.Slice) -> ast.AST:
        self.generic_visit(node)
        if node.lower and _is_number(node.lower, 0):
            node.lower = None
        if _is_simple(node.lower) and _is_simple(node.upper):
            return node
        lower, upper = (ast.unparse(each) if each else "" for each in (node.lower, node.upper))
        return ast.Name(f"{lower} : {upper}".strip())

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        left, right = node.left, node.right
        if isinstance(node.op, ast.Mult) and _is_number(left, 1):
            return right
        if isinstance(node.op, ast.Add):
            if _is_number(left, 0) or _is_number(right, 0):
                return right if _is_number(left, 0) else left
            if isinstance(right, ast.UnaryOp) and isinstance(right.op, ast.USub):
                return ast.BinOp(left, ast.Sub(), right.operand)
        if isinstance(node.op, ast.Pow):
            operands = [ast.unparse(each) for each in (left, right)]
            if all(re.fullmatch(r"[\w.]+", each.removeprefix("-")) for each in operands):
                return ast.Name("**".join(operands))
        return node


def _terms(node: ast.BinOp, indent: str) -> list[str]:
    """On one line if they fit, and else a line for each term of the sum or product."""
    whole = ast.unparse(node)
    if len(indent + whole) <= WIDTH:
        return [indent + whole]
    is_sum, rows = isinstance(node.op, ast.Add | ast.Sub), []
    first: ast.expr = node
    while isinstance(first, ast.BinOp) and isinstance(first.op, ast.Add | ast.Sub) == is_sum:
        rows.append(ast.unparse(ast.BinOp(ast.Name(""), first.op, first.right)).lstrip())
        first = first.left
    rows.append(whole.removesuffix(" " + " ".join(rows[::-1])))
    return [indent + each for each in rows[::-1]]


def _fitted(node: ast.AST, indent: str, head: str = "", tail: str = "") -> list[str]:
    """What is too long gets a line for each item, and a last comma, which keeps it that way."""
    line = f"{indent}{head}{ast.unparse(node)}{tail}"
    if len(line) <= WIDTH:
        return [line]
    inner = indent + _INDENT
    if isinstance(node, ast.Call) and (node.args or node.keywords):
        if isinstance(node.func, ast.Attribute) and len(ast.unparse(node.func)) > WIDTH // 2:
            method = ast.unparse(node).removeprefix(ast.unparse(node.func.value))
            if isinstance(node.func.value, ast.Call):
                return _fitted(node.func.value, indent, head, method + tail)
        opening, closing = f"{ast.unparse(node.func)}(", ")"
        items = [("", it) for it in node.args] + [(f"{it.arg}=", it.value) for it in node.keywords]
    elif isinstance(node, ast.List | ast.Tuple):
        opening, closing = "[]" if isinstance(node, ast.List) else "()"
        items = [("", each) for each in node.elts]
    elif isinstance(node, ast.BinOp):
        return [f"{indent}{head}(", *_terms(node, inner), f"{indent}){tail}"]
    elif isinstance(node, ast.BoolOp | ast.Compare) and head == "if ":
        return [f"{indent}if (", inner + ast.unparse(node), f"{indent}):"]
    else:
        return [line]
    rows = [each for name, item in items for each in _fitted(item, inner, name, ",")]
    return [f"{indent}{head}{opening}", *rows, f"{indent}{closing}{tail}"]


def _statement(text: str, indent: str) -> list[str]:
    if not text or text.startswith(("class ", "else:")):
        return [indent + text]
    if text.startswith("def "):
        return _fitted(_Tidy().visit(ast.parse(text[4:-1], mode="eval").body), indent, "def ", ":")
    node = _Tidy().visit(ast.parse(text + " pass" * text.endswith(":")).body[0])
    if isinstance(node, ast.If | ast.For):
        line = indent + ast.unparse(node).split("\n")[0]
        if isinstance(node, ast.If) and len(line) > WIDTH:
            return _fitted(node.test, indent, "if ", ":")
        return [line]
    head = "return " if isinstance(node, ast.Return) else ""
    if isinstance(node, ast.Assign):
        head = f"{text.partition(' = ')[0]} = "
        if isinstance(node.targets[0], ast.Tuple) and len(indent + head) > WIDTH - 24:
            names = (f"{indent}{_INDENT}{ast.unparse(it)}," for it in node.targets[0].elts)
            return [f"{indent}(", *names, *_fitted(node.value, indent, ") = ")]
    bare = f"{indent}return {ast.unparse(node.value)[1:-1]}"
    if isinstance(node.value, ast.Tuple) and head == "return " and len(bare) <= WIDTH:
        return [bare]
    lines = _fitted(node.value, indent, head)
    if head and len(lines[0]) > WIDTH:
        return [f"{indent}{head}(", *_fitted(node.value, indent + _INDENT), f"{indent})"]
    if len(lines) > _MOST_ROWS and text.startswith("self.register_buffer("):
        name, table, option = ast.unparse(node.value).partition(", torch.")
        inner = indent + _INDENT
        packed = textwrap.fill(
            table[2:] + option,
            WIDTH,
            initial_indent=inner,
            subsequent_indent=inner + _INDENT,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return [f"{indent}{name},", f"{packed}  # fmt: skip"]
    return lines


def formatted(code: str) -> str:
    """`code` has a line for each statement."""
    parts = ((line.lstrip(), line[: len(line) - len(line.lstrip())]) for line in code.split("\n"))
    return "\n".join(each for text, indent in parts for each in _statement(text, indent))
