// A SAM template, deployed as far as tests can: its tables on the emulator, and its functions
// bundled and run in processes. They reach AWS through a gateway that enforces their policies, and
// that mocks EventBridge.
import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { build } from "esbuild";
import { parse } from "yaml";

import { createTable, emulator } from "./aws.js";

/** A reference becomes the text after its tag, such as "EventsTable.Arn". */
export const readTemplate = (folder) =>
  parse(readFileSync(`${folder}/template.yaml`, "utf8"), {
    customTags: ["!Ref", "!GetAtt", "!Sub"].map((tag) => ({ tag, resolve: (value) => value })),
  });

/** What a function is allowed, each as "action resource". */
export const grantsOf = ({ Resources }, name) =>
  Resources[name].Properties.Policies.flatMap(
    (policy) => (policy.Statement ? policy : Resources[policy].Properties.PolicyDocument).Statement,
  ).flatMap(({ Action, Resource }) => Action.map((action) => `${action} ${Resource}`));

/** What IAM checks for a request: [action, the resource's name]. A transaction is its items. */
function needsOf(operation, input) {
  if (operation === "PutEvents")
    return input.Entries.map((entry) => ["events:PutEvents", entry.EventBusName]);
  if (input.TransactItems) {
    const items = input.TransactItems.flatMap(Object.entries);
    return items.map(([verb, { TableName }]) => [`dynamodb:${verb}Item`, TableName]);
  }
  const tables = input.RequestItems ? Object.keys(input.RequestItems) : [input.TableName];
  return tables.map((table) => [`dynamodb:${operation}`, table]);
}

const BOOTSTRAP = new URL("sandbox.js", import.meta.url);

export class Deployment {
  /** The names of resources on the emulator, by their names in the template. */
  names = { Bus: "wallets" };
  used = new Set();
  denied = [];
  published = [];
  kills = 0;

  #template;
  #folder;
  #sandboxes = [];
  #clockAheadMs = 0;
  #gateway = createServer((request, response) =>
    this.#serve(request, response).catch(() => response.destroy()),
  );

  constructor(folder) {
    this.#folder = folder;
    this.#template = readTemplate(folder);
  }

  async start() {
    for (const [name, { Type, Properties, Metadata }] of Object.entries(this.#template.Resources)) {
      if (Type === "AWS::DynamoDB::Table") {
        const { AttributeDefinitions, KeySchema, StreamSpecification: stream } = Properties;
        const StreamSpecification = stream && { StreamEnabled: true, ...stream };
        this.names[name] = await createTable({
          AttributeDefinitions,
          KeySchema,
          StreamSpecification,
        });
      } else if (Type === "AWS::Serverless::Function") {
        const { EntryPoints, Format, OutExtension, Target, External } = Metadata.BuildProperties;
        await build({
          absWorkingDir: this.#folder,
          entryPoints: EntryPoints,
          format: Format,
          outExtension: Object.fromEntries(OutExtension.map((pair) => pair.split("="))),
          target: Target,
          external: External,
          bundle: true,
          minify: true,
          platform: "node",
          outdir: name,
        });
      }
    }
    await once(this.#gateway.listen(0, "127.0.0.1"), "listening");
  }

  stop() {
    for (const { child } of this.#sandboxes) child.kill("SIGKILL");
    this.#gateway.close();
    this.#gateway.closeAllConnections();
  }

  get endpoint() {
    return `http://127.0.0.1:${this.#gateway.address().port}`;
  }

  #newSandbox(name) {
    const { Handler, Environment } = this.#template.Resources[name].Properties;
    const variables = Object.entries({
      ...this.#template.Globals.Function.Environment.Variables,
      ...Environment?.Variables,
    }).map(([variable, value]) => [
      variable,
      this.names[value] ?? value.replace(/\$\{(\w+)\}/, (_, resource) => this.names[resource]),
    ]);
    const [file, handler] = Handler.split(".");
    const env = {
      ...process.env,
      ...Object.fromEntries(variables),
      AWS_ENDPOINT_URL: this.endpoint,
      AWS_ACCESS_KEY_ID: `sandbox${this.#sandboxes.length}`,
    };
    const child = fork(BOOTSTRAP, [`${this.#folder}/${name}/${file}.mjs`, handler], {
      env,
      execArgv: ["--no-warnings"],
    });
    const sandbox = { name, child, exit: once(child, "exit") };
    this.#sandboxes.push(sandbox);
    return sandbox;
  }

  /**
   * As Lambda does, it takes an idle process or starts one. With `killAt`, the process dies at that
   * request of the invocation, which may still arrive. Gives `result`, `error` or `killed`.
   */
  async invoke(name, event, killAt = Infinity) {
    const sandbox =
      this.#sandboxes.find((each) => each.name === name && !each.isBusy) ?? this.#newSandbox(name);
    Object.assign(sandbox, { isBusy: true, requestsLeft: killAt });
    sandbox.child.send({
      event,
      timeoutMs: 1000 * this.#template.Resources[name].Properties.Timeout,
    });
    const [outcome] = await Promise.race([once(sandbox.child, "message"), sandbox.exit]);
    if (sandbox.child.killed) return { killed: true };
    if (typeof outcome !== "object") throw new Error(`${name} has crashed`);
    Object.assign(sandbox, { isBusy: false, requestsLeft: Infinity });
    return outcome;
  }

  /** The service's clock then jumps past the dead process's leases, which spares the wait. */
  #kill(sandbox) {
    sandbox.child.kill("SIGKILL");
    this.kills++;
    this.#clockAheadMs += 14_000;
  }

  #allows(name, operation, input) {
    const grants = grantsOf(this.#template, name);
    return needsOf(operation, input).every(([action, resource]) => {
      const logical = Object.keys(this.names).find((each) => this.names[each] === resource);
      const need = `${action} ${logical}.Arn`;
      if (grants.includes(need)) return this.used.add(`${name} ${need}`);
      this.denied.push(`${name} ${need}`);
      return false;
    });
  }

  async #answer(name, { headers }, body) {
    const [, operation] = headers["x-amz-target"].split(".");
    const input = JSON.parse(body);
    if (!this.#allows(name, operation, input)) return [400, '{"__type":"AccessDeniedException"}'];
    if (operation === "PutEvents") {
      this.published.push(...input.Entries);
      return [200, JSON.stringify({ FailedEntryCount: 0, Entries: input.Entries.map(() => ({})) })];
    }
    const passed = {
      "x-amz-target": headers["x-amz-target"],
      "content-type": headers["content-type"],
    };
    const reply = await fetch(emulator, { method: "POST", headers: passed, body });
    return [reply.status, await reply.text()];
  }

  /** A client with the access key "sandbox0" has the rights of the first process. */
  async #serve(request, response) {
    const body = await text(request);
    const sandbox = this.#sandboxes[request.headers.authorization.match(/=sandbox(\d+)/)[1]];
    if (--sandbox.requestsLeft === 0) {
      this.#kill(sandbox);
      if (Math.random() < 0.5) return response.destroy();
    }
    const [status, reply] = await this.#answer(sandbox.name, request, body);
    const date = new Date(Date.now() + this.#clockAheadMs).toUTCString();
    response.writeHead(status, { date, "content-type": "application/x-amz-json-1.0" }).end(reply);
  }
}
