"""Runs a command through Stockade with the official Python client (`pip install mcp`).

With no argument it starts `stockade mcp`. Given the URL of a `stockade serve`, it uses STOCKADE_TOKEN.
"""

import asyncio
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent


async def show(client: Client, tool: str, **arguments: object) -> None:
    result = await client.call_tool(tool, arguments)
    print(*(block.text for block in result.content if isinstance(block, TextContent)))


async def work(client: Client) -> None:
    async with client:
        await show(client, "exec_command", cmd="echo hello >greeting.txt; cat greeting.txt")
        await show(client, "undo_changes")


async def main() -> None:
    if len(sys.argv) < 2:
        return await work(
            Client(StdioServerParameters(command="stockade", args=["mcp"], env=dict(os.environ)))
        )
    headers = {"Authorization": f"Bearer {os.environ['STOCKADE_TOKEN']}", "Stockade-Session": "python"}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        await work(Client(streamable_http_client(sys.argv[1], http_client=http)))


asyncio.run(main())
