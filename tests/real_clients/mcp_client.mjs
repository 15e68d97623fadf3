// The official TypeScript client, driven a line at a time as mcp_client.py is: node mcp_client.mjs ERA COMMAND...
import { createInterface } from "node:readline";

const [era, command, ...args] = process.argv.slice(2);
const isOld = era === "sdk-1";
const { Client } = await import(isOld ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  isOld ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
);
const client = new Client({ name: "trial", version: "1" }, isOld ? {} : { versionNegotiation: { mode: era } });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const { tools } = await client.listTools();
console.log(JSON.stringify({ tools, version: client.getNegotiatedProtocolVersion?.() ?? "2025-11-25" }));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(line)).catch((error) => ({ raised: String(error) }))));
}
await client.close();
