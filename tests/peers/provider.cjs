// An OpenID provider (the certified oidc-provider) with a new signing key at each start.
// usage: provider.cjs PORT [closed]. Ada, or whom `login_hint` names, signs in and consents without
// a page, but the console's users get a form. `closed` turns registration off.
// A token's audience is the resource that the client asked for.

const { generateKeyPairSync, randomUUID } = require("node:crypto");
const { createServer } = require("node:http");

const [port, closed] = process.argv.slice(2);
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const TEAMS = { ada: ["security", "chess"], grace: ["audit"], mallory: ["chess"], manager: ["managers"] };

const configuration = {
  jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
  cookies: { keys: [randomUUID()] },
  scopes: ["openid", "offline_access", "tools"],
  clients: [
    {
      client_id: "batch",
      client_secret: "batch-secret",
      grant_types: ["client_credentials"],
      response_types: [],
    },
    ...["operators", "another"].map((client_id) => ({
      client_id,
      application_type: "native",
      token_endpoint_auth_method: "none",
      redirect_uris: ["http://127.0.0.1/callback", "http://localhost/console/sign-in/callback"],
    })),
  ],
  claims: { teams: ["org"] },
  conformIdTokenClaims: false,
  findAccount: (_, accountId) => ({
    accountId,
    claims: () => ({ sub: accountId, org: { teams: TEAMS[accountId] } }),
  }),
  pkce: { required: () => true },
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: !closed },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({
        audience,
        scope: "tools",
        accessTokenFormat: "jwt",
      }),
    },
  },
};

async function signIn(provider, request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const typed = new URL(request.url, provider.issuer).searchParams.get("account");
  if (params.redirect_uri.includes("/console/") && !typed) {
    response.setHeader("content-type", "text/html");
    return response.end("<form><label>Account <input name=account></label><button>Log in</button>");
  }
  const accountId = typed ?? params.login_hint ?? "ada";
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

import(require.resolve("oidc-provider")).then(({ Provider }) => {
  const provider = new Provider(`http://127.0.0.1:${port}`, configuration);
  provider.on("registration_create.success", () => console.log("registered a client"));
  const protocol = provider.callback();
  createServer((request, response) =>
    request.url.startsWith("/interaction/")
      ? signIn(provider, request, response)
      : protocol(request, response),
  ).listen(Number(port), "127.0.0.1");
});
