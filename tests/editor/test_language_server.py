"""The server as an editor meets it: a process that speaks LSP on standard input and output."""

import asyncio
import itertools
import json
import sys

import pytest
import pytest_lsp
from editing import marked, text_in
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities

import cnndsl
from cnndsl import zoo

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("error::pytest_lsp.LspSpecificationWarning"),
]
COMMAND = [sys.executable, "-c", "from cnndsl.cli.main import main; main()", "lsp", "--stdio"]
EVERYTHING = types.Range(types.Position(0, 0), types.Position(9999, 0))
versions = itertools.count(1)


@pytest_lsp.fixture(config=ClientServerConfig(COMMAND), scope="module")
async def client(lsp_client: LanguageClient):
    capabilities = client_capabilities("visual-studio-code")
    await lsp_client.initialize_session(types.InitializeParams(capabilities))
    yield
    await lsp_client.shutdown_session()


class File:
    def __init__(self, client, path):
        self.client, self.uri = client, path if isinstance(path, str) else path.as_uri()
        self.name = types.TextDocumentIdentifier(self.uri)
        self.text = None
        # A queue, since `wait_for_notification` misses the second of two that arrive together.
        if not hasattr(client, "published"):
            client.published = asyncio.Queue()
            handlers = client.protocol.fm.features
            handlers[types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS] = client.published.put_nowait

    def send(self, text):
        opened = self.text is not None
        self.text, self.cursor = marked(text)
        self.version = next(versions)
        if opened:
            name = types.VersionedTextDocumentIdentifier(self.version, self.uri)
            change = types.TextDocumentContentChangeWholeDocument(self.text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(name, [change]))
        else:
            item = types.TextDocumentItem(self.uri, "cnn", self.version, self.text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    async def published(self):
        while True:
            params = await asyncio.wait_for(self.client.published.get(), 60)
            if params.uri == self.uri and params.version in (self.version, None):
                return list(params.diagnostics)

    async def type(self, text):
        self.send(text)
        return await self.published()

    async def hints(self, within=EVERYTHING):
        params = types.InlayHintParams(self.name, within)
        hints = await self.client.text_document_inlay_hint_async(params)
        return [(each.position.line, each.position.character, each.label) for each in hints]

    async def hover(self):
        params = types.HoverParams(self.name, self.cursor)
        return await self.client.text_document_hover_async(params)

    async def completions(self):
        params = types.CompletionParams(self.name, self.cursor)
        return {e.label: e for e in await self.client.text_document_completion_async(params)}

    async def definition(self):
        params = types.DefinitionParams(self.name, self.cursor)
        return await self.client.text_document_definition_async(params)

    async def edits(self):
        params = types.DocumentFormattingParams(self.name, types.FormattingOptions(4, True))
        return await self.client.text_document_formatting_async(params)

    def close(self):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.name))


@pytest.fixture
def file(client, tmp_path):
    opened = File(client, tmp_path / "réseau 1.cnn")
    yield opened
    if opened.text is not None:
        opened.close()


async def test_diagnostics_follow_the_typing(file):
    assert await file.type("conv 5x5 n=10 | maxpool 2 | dense 10") == []
    (error,) = await file.type("input 4x4x1\nconv 5x5 n=10")
    assert (error.code, error.severity) == ("window-too-large", types.DiagnosticSeverity.Error)
    assert text_in(file.text, error.range) == "5x5"
    assert "(4 + 2*0 - 5) / 1 + 1 = 0" in error.message
    assert "help: add `pad=same`" in error.message
    assert await file.type("input 4x4x1\nconv 5x5 n=10 pad=same") == []


async def test_diagnostics_are_those_of_check(file, cli, tmp_path):
    text = "block spare { relu }\nconv 3 n=8 | batchnorm | maxpool 3"
    (tmp_path / "same.cnn").write_text(text)
    expected = json.loads(cli("check", "--json", tmp_path / "same.cnn").stdout)["diagnostics"]
    found = await file.type(text)
    assert len(found) >= 2
    assert [(e.code, e.range.start.line + 1, e.range.start.character + 1) for e in found] == [
        (each["code"], each["line"], each["column"]) for each in expected
    ]
    assert {each.severity for each in found} == {types.DiagnosticSeverity.Warning}


async def test_closing_clears_the_diagnostics(client, tmp_path):
    file = File(client, tmp_path / "closed.cnn")
    assert await file.type("rleu")
    file.close()
    assert await file.published() == []
    assert await file.hover() is None


async def test_a_file_that_was_never_saved(client):
    file = File(client, "untitled:Untitled-1")
    assert await file.type("dense 10") == []
    assert await file.hints() == [(0, 8, "→ 10")]
    file.close()


async def test_the_input_shape_comes_from_the_weights_beside(file, tmp_path):
    cnndsl.parse("conv 3 n=2", input_shape=(9, 7, 3)).save(tmp_path / "réseau 1.safetensors")
    await file.type("conv 3 n=2")
    assert await file.hints() == [(0, 10, "→ 7x5x2")]


async def test_hints_give_each_stage_its_shape(file):
    await file.type("conv 5x5 n=10 | maxpool 2\nrepeat 3 { conv 3 n=4 }\ndense 10")
    last = (2, 8, "→ 10")
    assert await file.hints() == [
        (0, 13, "→ 24x24x10"),
        (0, 25, "→ 12x12x10"),
        (1, 21, "→ 10x10x4 … 6x6x4"),
        last,
    ]
    assert await file.hints(types.Range(types.Position(2, 0), types.Position(3, 0))) == [last]


async def test_hints_reach_as_far_as_the_mistake(file):
    await file.type("conv 5x5 n=10\nmaxpool 99\ndense 10")
    assert await file.hints() == [(0, 13, "→ 24x24x10")]


async def test_hover_shows_the_formula_and_the_layer(file):
    await file.type("conv 5x5 n=‸10 | maxpool 2")
    found = await file.hover()
    assert text_in(file.text, found.range) == "conv 5x5 n=10"
    assert found.contents.kind == types.MarkupKind.Markdown
    for part in ("28x28x1 → 24x24x10", "(28 + 2*0 - 5) / 1 + 1 = 24", "260 parameters", "Slide"):
        assert part in found.contents.value


async def test_completion_replaces_the_half_typed_word(file):
    await file.type("add { id, conv 3 n=1 | maxp‸")
    item = (await file.completions())["maxpool"]
    assert text_in(file.text, item.text_edit.range) == "maxp"
    assert item.detail.startswith("maxpool SIZE stride=")
    assert "largest value" in item.documentation.value


async def test_outline(file):
    await file.type('let n = 2\nblock b k { relu as "😀" }\nb n as last')
    found = await file.client.text_document_document_symbol_async(
        types.DocumentSymbolParams(file.name)
    )
    assert [(it.name, it.detail) for it in found] == [
        ("n", "2"),
        ("b", "block b k"),
        ("last", "b n as last"),
    ]
    assert text_in(file.text, found[1].children[0].selection_range) == '"😀"'


async def test_rename(file):
    async def rename(name):
        params = types.RenameParams(file.name, file.cursor, name)
        return (await file.client.text_document_rename_async(params)).changes[file.uri]

    await file.type('relu caption="😀" as low | dense @lo‸w.c')
    edits = await rename("high")
    assert [(text_in(file.text, it.range), it.new_text) for it in edits] == [("low", "high")] * 2
    with pytest.raises(JsonRpcException, match="an empty label"):
        await rename("")


async def test_definition_crosses_use(file, tmp_path):
    library = "# Ä 😀\nblock Stem n { conv 3 n=n }\n"
    (tmp_path / "my blocks.cnn").write_text(library, encoding="utf-8")
    await file.type('use "my blocks.cnn"\nst‸em 8')
    found = await file.definition()
    assert found.uri == (tmp_path / "my blocks.cnn").as_uri()
    assert text_in(library, found.range) == "Stem"
    await file.type('use "my bl‸ocks.cnn"\nstem 8')
    assert (await file.definition()).uri == found.uri


async def test_a_mistake_in_a_used_file_shows_at_its_use_until_it_is_saved(file, client, tmp_path):
    library = tmp_path / "blocks.cnn"
    library.write_text("block stem {\n  conv 99 n=8\n}")
    (error,) = await file.type('# a comment\nuse "blocks.cnn"\nstem')
    assert text_in(file.text, error.range) == 'use "blocks.cnn"'
    assert error.related_information[0].location.uri == library.as_uri()
    assert error.related_information[0].location.range.start.line == 1
    library.write_text("block stem { conv 3 n=8 }")
    saved = types.TextDocumentIdentifier(library.as_uri())
    client.text_document_did_save(types.DidSaveTextDocumentParams(saved))
    assert await file.published() == []


@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_formatting(file, end):
    await file.type(f"conv 5X5  n = 10|relu{end}dense 10 # 😀")
    (edit,) = await file.edits()
    assert edit.new_text == f"conv 5x5 n=10 | relu{end}dense 10  # 😀{end}"
    assert edit.range == types.Range(types.Position(0, 0), types.Position(1, 13))
    await file.type(edit.new_text)
    assert not await file.edits()
    await file.type("conv  5x5 n=")
    assert await file.edits() is None


@pytest.mark.parametrize("start", ["", "\ufeff", "# a\fb\u2028c\r", "\r\n\r\n"])
async def test_positions_count_utf16_units(file, start):
    (error,) = await file.type(start + 'relu as "😀😀" | @"😀😀" | rleu')
    assert text_in(file.text, error.range) == "rleu"
    await file.type(start + 'relu as "😀😀" | tanh | @‸"😀😀"')
    assert text_in(file.text, (await file.definition()).range) == '"😀😀"'
    await file.type(start + 'relu as "😀😀😀😀" | tanh‸ | elu')
    assert text_in(file.text, (await file.hover()).range) == "tanh"
    assert (file.cursor.line, file.cursor.character, "→ 28x28x1") in await file.hints()


async def test_a_half_typed_file_is_always_answered(file, client, examples):
    text = zoo.path_of("resnet50").read_text(encoding="utf-8")
    for length in range(0, len(text), 29):
        file.send(text[:length] + "‸")
        # An exception in the server would come back from these as an error.
        await asyncio.gather(
            file.hints(), file.hover(), file.completions(), file.definition(), file.edits()
        )
    assert await file.type(text) == []
    assert client.messages == []


async def test_another_client_with_a_plugin_that_prints(tmp_path):
    plugin = tmp_path / "chatty.py"
    plugin.write_text(
        "from cnndsl import hookimpl, layer\nprint('loading')\n"
        "@layer\ndef chatty(scope, x, /, loud: bool = False):\n"
        "    'Talks.'\n    print('tracing', end='', flush=True)\n    return x\n"
        "@hookimpl\ndef cnndsl_layers():\n    return [chatty]\n"
    )
    client = await ClientServerConfig([*COMMAND, "--plugin", str(plugin)]).start()
    general = types.GeneralClientCapabilities(position_encodings=["utf-8"])
    answer = await client.initialize_session(
        types.InitializeParams(types.ClientCapabilities(general=general))
    )
    file = File(client, tmp_path / "a.cnn")
    try:
        assert answer.capabilities.position_encoding == "utf-8"
        await file.type('chatty‸ as "é"')
        assert await file.hints() == [(0, len('chatty as "é"'.encode()), "→ 28x28x1")]
        assert (await file.hover()).contents.kind == types.MarkupKind.PlainText
        await file.type("chatty loud=‸")
        assert {"true", "false"} <= (await file.completions()).keys()
    finally:
        await client.shutdown_session()
        await client.stop()


@pytest.mark.parametrize("polite", [True, False])
async def test_the_start_and_end_of_a_connection(polite):
    async def refusal():
        with pytest.raises(JsonRpcException) as caught:
            await client.protocol.send_request_async("textDocument/hover", params)
        return caught.value.code

    params = types.HoverParams(types.TextDocumentIdentifier("untitled:a"), types.Position(0, 0))
    client = await ClientServerConfig(COMMAND).start()
    client.capabilities = types.ClientCapabilities()  # or the client itself refuses to ask
    assert await refusal() == types.ErrorCodes.ServerNotInitialized
    await client.initialize_session(types.InitializeParams(types.ClientCapabilities()))
    if polite:
        await client.shutdown_async(None)
        assert await refusal() == types.ErrorCodes.InvalidRequest
    client.exit(None)
    assert await asyncio.wait_for(client._server.wait(), 60) == (0 if polite else 1)
    await client.stop()
