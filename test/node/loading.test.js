// A compiled addon is bound past Node's own symbols (see lib/load-addon.js). That bears on these.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:https";
import { test } from "node:test";

import { execute } from "./support.js";

/** Stands in for a DynamoDB that has no tables. */
async function startServer(onRequest) {
  const options = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
    -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem`;
  await execute("openssl", options.split(/\s+/));
  const identity = { key: await readFile("key.pem"), cert: await readFile("cert.pem") };
  const server = createServer(identity, (request, response) => {
    onRequest(request);
    response.writeHead(400).end('{"__type": "ResourceNotFoundException"}');
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

test("TLS works, and a credential process gets the environment", async (context) => {
  const signatures = [];
  const server = await startServer(({ headers }) => signatures.push(headers.authorization));
  context.after(() => server.close());
  await writeFile("config", "[default]\ncredential_process = printenv KEYS\n");
  const env = {
    PATH: process.env.PATH,
    KEYS: '{"Version": 1, "AccessKeyId": "FROMPROCESS", "SecretAccessKey": "test"}',
    AWS_CA_BUNDLE: "cert.pem",
    AWS_CONFIG_FILE: "config",
    AWS_SHARED_CREDENTIALS_FILE: "none",
    AWS_EC2_METADATA_DISABLED: "true",
  };
  const url = `dynamodb://events?region=us-east-1&endpoint=https://127.0.0.1:${server.address().port}`;
  const program = `import("tally-store")
    .then(async ({ open }) => (await open("${url}")).head())
    .catch((error) => console.log(String(error)))`;
  // A preloaded library turns deep binding off.
  for (const LD_PRELOAD of process.platform === "linux" ? ["", "libm.so.6"] : [""]) {
    const options = { env: { ...env, LD_PRELOAD } };
    const { stdout } = await execute(process.execPath, ["--eval", program], options);
    assert.match(stdout, /^NotReadyError/);
    assert.match(signatures.splice(0)[0], /Credential=FROMPROCESS\//);
  }
});
