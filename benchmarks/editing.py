"""Times the language server as an editor sees it: `python benchmarks/editing.py [MODEL]`.

Each edit changes a layer that is added at the end, and the whole file is checked again.
"""

import asyncio
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

DEFAULT = Path(__file__).parent.parent / "cnndsl" / "zoo" / "resnet50.cnn"
EDITS = 50


async def measure(path: Path) -> dict[str, list[float]]:
    client = LanguageClient("benchmark", "1")
    published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: published.put_nowait(p))
    seconds: dict[str, list[float]] = defaultdict(list)

    async def timed(title, start, answer):
        result = await answer
        seconds[title].append(time.perf_counter() - start)
        return result

    uri, text = path.resolve().as_uri(), path.read_text(encoding="utf-8")
    start = time.perf_counter()
    await client.start_io(sys.executable, "-c", "from cnndsl.cli.main import main; main()", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    client.initialized(types.InitializedParams())
    item = types.TextDocumentItem(uri, "cnn", 0, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    await timed("start to first diagnostics", start, published.get())

    name, last = types.TextDocumentIdentifier(uri), text.count("\n") + 1
    cursor = types.Position(last, 7)
    everything = types.InlayHintParams(
        name, types.Range(types.Position(0, 0), types.Position(last + 1, 0))
    )
    for version in range(1, EDITS + 1):
        edit = types.TextDocumentContentChangeWholeDocument(f"{text}\nrelu | dense {version}")
        changed = types.VersionedTextDocumentIdentifier(version, uri)
        start = time.perf_counter()
        client.text_document_did_change(types.DidChangeTextDocumentParams(changed, [edit]))
        answer = await timed("edit to diagnostics", start, published.get())
        hints = await timed(
            "edit to diagnostics and hints",
            start,
            client.text_document_inlay_hint_async(everything),
        )
        assert answer.version == version and hints[-1].label == f"→ {version}"
        for title, ask, params in (
            ("hover", client.text_document_hover_async, types.HoverParams),
            ("completion", client.text_document_completion_async, types.CompletionParams),
        ):
            assert await timed(title, time.perf_counter(), ask(params(name, cursor)))

    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return seconds


if __name__ == "__main__":
    results = asyncio.run(measure(Path(sys.argv[1]) if sys.argv[1:] else DEFAULT))
    print(f"{'':32}{'median':>10}{'slowest':>10}")
    for title, times in results.items():
        print(f"{title:32}{statistics.median(times) * 1e3:7.1f} ms{max(times) * 1e3:7.1f} ms")
