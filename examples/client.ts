// Runs a command through Stockade with the official TypeScript client (`npm install @modelcontextprotocol/sdk`).
// With no argument it starts `stockade mcp`. Given the URL of a `stockade serve`, it uses STOCKADE_TOKEN.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { CallToolResultSchema } from "@modelcontextprotocol/sdk/types.js";

function transport(url: string | undefined): Transport {
  if (url === undefined) {
    return new StdioClientTransport({ command: "stockade", args: ["mcp"], env: process.env as Record<string, string> });
  }
  const headers = { Authorization: `Bearer ${process.env.STOCKADE_TOKEN}`, "Stockade-Session": "typescript" };
  return new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
}

async function show(client: Client, name: string, args: Record<string, unknown>): Promise<void> {
  const { content } = CallToolResultSchema.parse(await client.callTool({ name, arguments: args }));
  for (const block of content) if (block.type === "text") console.log(block.text);
}

async function main(): Promise<void> {
  const client = new Client({ name: "example", version: "1.0.0" });
  await client.connect(transport(process.argv[2]));
  await show(client, "exec_command", { cmd: "echo hello >greeting.txt; cat greeting.txt" });
  await show(client, "undo_changes", {});
  await client.close();
}

void main();
