// Takes steps with the official TypeScript client, 1.x or 2.x. See harness/peers.py.

const job = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const version1 = process.argv[2] === "1";
const sdk = version1
  ? {
      ...require("@modelcontextprotocol/sdk/client/index.js"),
      ...require("@modelcontextprotocol/sdk/client/sse.js"),
      ...require("@modelcontextprotocol/sdk/client/streamableHttp.js"),
      ...require("@modelcontextprotocol/sdk/types.js"),
    }
  : require("@modelcontextprotocol/client");

const CALLBACK = "http://127.0.0.1/callback";

// The client's storage, and a browser that stops at the redirect back to the client.
const kept = {};
const user = {
  redirectUrl: CALLBACK,
  clientMetadata: { redirect_uris: [CALLBACK], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  async redirectToAuthorization(url) {
    const cookies = [];
    while (!url.href.startsWith(CALLBACK)) {
      const headers = { cookie: cookies.join("; ") };
      const response = await fetch(url, { redirect: "manual", headers });
      if (!response.headers.has("location")) throw new Error(await response.text());
      cookies.unshift(...response.headers.getSetCookie().map((cookie) => cookie.split(";")[0]));
      url = new URL(response.headers.get("location"), url);
    }
    kept.answer = url.searchParams;
  },
};

async function connect() {
  const client = new sdk.Client(
    { name: "toolgate-tests", version: "1" },
    {
      capabilities: { elicitation: {}, sampling: {}, roots: {} },
      versionNegotiation: { mode: "auto" },
    },
  );
  const handle = (method, schema, result) =>
    client.setRequestHandler(version1 ? schema : method, async () => result);
  handle("elicitation/create", sdk.ElicitRequestSchema, {
    action: "accept",
    content: { name: "Ada" },
  });
  handle("sampling/createMessage", sdk.CreateMessageRequestSchema, {
    role: "assistant",
    model: "none",
    content: { type: "text", text: "sampled" },
  });
  handle("roots/list", sdk.ListRootsRequestSchema, { roots: [{ uri: "file:///project" }] });
  const Transport =
    job.transport === "http-sse" ? sdk.SSEClientTransport : sdk.StreamableHTTPClientTransport;
  const transport = new Transport(new URL(job.url), {
    requestInit: { headers: job.headers },
    authProvider: job.sign_in ? user : undefined,
  });
  try {
    await client.connect(transport);
  } catch (error) {
    if (!kept.answer || kept.tokens) throw error;
    await transport.finishAuth(version1 ? kept.answer.get("code") : kept.answer);
    return connect();
  }
  return client;
}

async function callAsTask(client, params) {
  const messages = client.experimental.tasks.callToolStream(params, undefined, { task: {} });
  for await (const message of messages) {
    if (message.type === "error") throw message.error;
    if (message.type === "result") return message.result;
  }
}

const LISTS = {
  tools: "listTools",
  resources: "listResources",
  resource_templates: "listResourceTemplates",
  prompts: "listPrompts",
};

async function take(client, step) {
  if (step.list) return { result: await client[LISTS[step.list]](undefined, { cacheMode: "bypass" }) };
  if (step.read) return { result: await client.readResource({ uri: step.read }) };
  if (step.prompt) return { result: await client.getPrompt({ name: step.prompt }) };
  const params = { name: step.call, arguments: step.arguments };
  if (step.task) return { result: await callAsTask(client, params) };
  const progress = [];
  const cancellation = new AbortController();
  const options = {
    signal: cancellation.signal,
    onprogress() {
      progress.push(performance.now());
      if (step.cancel) cancellation.abort();
    },
  };
  try {
    const result = await (version1
      ? client.callTool(params, undefined, options)
      : client.callTool(params, options));
    return { result, progress: progress.map((at) => (performance.now() - at) / 1000) };
  } catch (error) {
    if (cancellation.signal.aborted) return { cancelled: true };
    throw error;
  }
}

async function main() {
  const client = await connect();
  const outcomes = [];
  for (const step of job.steps) {
    const failure = ({ code, message, data }) => ({ error: { code, message, data } });
    outcomes.push(await take(client, step).catch(failure));
  }
  await client.close();
  process.stdout.write(JSON.stringify(outcomes), () => process.exit());
}

main();
