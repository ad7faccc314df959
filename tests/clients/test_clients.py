"""The two servers against clients that others wrote. RENYI names the binary."""

import os
from pathlib import Path

import mcp
import pytest
import pytest_lsp
from lsprotocol import types

RENYI = os.environ["RENYI"]
PROJECT = Path(__file__).resolve().parent / "project"

pytestmark = pytest.mark.asyncio


async def test_the_mcp_sdk_lists_and_calls_tools():
    server = mcp.StdioServerParameters(command=RENYI, args=["mcp", str(PROJECT)])
    async with mcp.Client(server) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert {"check", "shop.total"} <= set(names)
        crashed = await client.call_tool("shop.misbehave", {"how": "crash"})
        assert crashed.is_error
        bill = await client.call_tool("shop.total", {"lines": [{"name": "thé", "price": 2}]})
        assert not bill.is_error
        assert bill.content[0].text == '{"names":["thé"],"amount":2}'
        with pytest.raises(mcp.MCPError):
            await client.call_tool("absent", {})


@pytest_lsp.fixture(
    params=["neovim", "visual-studio-code"],
    config=pytest_lsp.ClientServerConfig(server_command=[RENYI, "lsp"]),
)
async def editor(request, lsp_client: pytest_lsp.LanguageClient):
    capabilities = pytest_lsp.client_capabilities(request.param)
    await lsp_client.initialize_session(
        types.InitializeParams(capabilities=capabilities, root_uri=PROJECT.as_uri())
    )
    yield
    await lsp_client.shutdown_session()


async def test_an_editor_understands_every_answer(editor):
    uri = (PROJECT / "shop.ry").as_uri()
    text = (PROJECT / "shop.ry").read_text().replace('"done"', "absent")
    editor.text_document_did_open(
        types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "renyi", 1, text))
    )
    await editor.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    assert [found.code for found in editor.diagnostics[uri]] == ["unknown-name"]

    document = types.TextDocumentIdentifier(uri)
    before = text[: text.index("amount.to_text")].split("\n")
    at = {"text_document": document, "position": types.Position(len(before) - 1, len(before[-1]))}
    hover = await editor.text_document_hover_async(types.HoverParams(**at))
    assert "amount: Decimal" in hover.contents.value
    place = await editor.text_document_definition_async(types.DefinitionParams(**at))
    assert text.split("\n")[place.range.start.line] == "  has amount: Decimal"
    items = await editor.text_document_completion_async(types.CompletionParams(**at))
    assert [item.label for item in items] == ["names", "amount"]
    call = await editor.text_document_signature_help_async(types.SignatureHelpParams(**at))
    assert call.signatures[0].label == "print(text: Text)"
    edit = await editor.text_document_rename_async(types.RenameParams(new_name="due", **at))
    assert len(edit.changes[uri]) == 3
    symbols = await editor.text_document_document_symbol_async(types.DocumentSymbolParams(document))
    assert [child.name for child in symbols[0].children] == ["name", "price"]
