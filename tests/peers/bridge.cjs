// Puts a stdio server behind the SDK's Streamable HTTP transport: bridge.cjs PORT COMMAND...

const { createServer } = require("node:http");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { Server } = require("@modelcontextprotocol/sdk/server/index.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { ResultSchema } = require("@modelcontextprotocol/sdk/types.js");

async function main(port, command, ...args) {
  const stdio = new Client({ name: "bridge", version: "1" });
  await stdio.connect(new StdioClientTransport({ command, args }));
  createServer(async (request, response) => {
    const server = new Server(stdio.getServerVersion(), { capabilities: { tools: {} } });
    server.fallbackRequestHandler = ({ method, params }) =>
      stdio.request({ method, params }, ResultSchema);
    const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
    await server.connect(transport);
    await transport.handleRequest(request, response);
  }).listen(Number(port), "127.0.0.1");
}

main(...process.argv.slice(2));
