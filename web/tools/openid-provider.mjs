// This script runs a real OpenID provider on the loopback interface, for the tests. Its login form
// accepts any identity without authentication. It prints its issuer URL, then reads the
// configuration of its only client as JSON from standard input.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const LOGIN_FORM_HTML = `<!doctype html><html lang="en"><title>Provider</title><form method="post">
<label>Subject <input name="sub"></label> <label>Email <input name="email"></label>
<label>Name <input name="name"></label> <label>Picture <input name="picture"></label>
<label>Verified <input name="email_verified" type="checkbox"></label> <button>Continue</button>`;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
// Browsers treat localhost as cross-site from 127.0.0.1, where the Abreast server listens.
const issuer = `http://localhost:${server.address().port}`;
process.stdout.write(`${issuer}\n`);
const input = createInterface(process.stdin).on("close", () => process.exit());
const client = JSON.parse((await once(input, "line"))[0]);

const accounts = new Map();
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(issuer, {
  clients: [client],
  claims: { email: ["email", "email_verified"], profile: ["name", "picture"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, accountId) => ({ accountId, claims: () => accounts.get(accountId) }),
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  pkce: { required: () => true },
  conformIdTokenClaims: process.argv[2] !== "claims-in-token",
});

async function handleInteraction(request, response) {
  if (request.method === "GET")
    return response.setHeader("content-type", "text/html").end(LOGIN_FORM_HTML);
  const form = Object.fromEntries(new URLSearchParams(await text(request)));
  const accountId = form.sub;
  accounts.set(accountId, { ...form, email_verified: "email_verified" in form });
  const grant = new provider.Grant({ accountId, clientId: client.client_id });
  grant.addOIDCScope("openid email profile");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const handleProviderRequest = provider.callback();
server.on("request", (request, response) =>
  (request.url.startsWith("/interaction/") ? handleInteraction : handleProviderRequest)(
    request,
    response,
  ),
);
process.stdout.write("ready\n");
