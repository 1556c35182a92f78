"""Comments such as `# allow: dropped-pixels`, which silence a warning on one line."""

import re
from collections.abc import Iterator

from cnndsl.language.diagnostics import Span
from cnndsl.language.syntax import File

_ALLOW = re.compile(r"#\s*allow\s*:\s*([\w-]+(?:\s*,\s*[\w-]+)*)", re.IGNORECASE)


def suppressions(file: File) -> Iterator[tuple[int, str, Span]]:
    """Each (line, code, comment). A comment on a line of its own speaks for the next line."""
    for comment in file.comments:
        span = comment.span
        alone = not span.source.lines[span.line - 1][: span.column - 1].strip()
        for codes in _ALLOW.findall(comment.text):
            for code in codes.split(","):
                yield span.line + alone, code.strip().lower(), span
