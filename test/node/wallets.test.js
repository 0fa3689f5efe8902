// examples/wallets, from a copy of it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { describe, test } from "node:test";

import { match, open } from "tally-store";

import { ask, emulator, followStream, publishedFilter, source } from "./aws.js";
import { Deployment, grantsOf, readTemplate } from "./deployment.js";
import { execute, times } from "./support.js";

const KILLS = Number(process.env.TALLY_KILLS ?? 2);
const BONUS = 100;
const WALLETS = ["ada", "bob", "cy"];

const folder = resolve("wallets");
cpSync(`${source}/examples/wallets`, folder, {
  recursive: true,
  filter: (path) => !/node_modules|wallets\.db/.test(path),
});

const template = readTemplate(folder);
const manifest = JSON.parse(readFileSync(`${folder}/package.json`));
const page = (path) => readFileSync(`${source}/${path}`, "utf8");
const block = (path, language) =>
  page(path).match(new RegExp("```" + language + "\n([^]*?)```"))[1];

const tools = `${source}/bindings/node/node_modules`;
const env = {
  ...process.env,
  PATH: `${tools}/.bin:${process.env.PATH}`,
  NODE_TEST_CONTEXT: undefined,
};
const runScript = (name) => execute("sh", ["-c", manifest.scripts[name]], { cwd: folder, env });

const between = (least, most) => least + Math.floor(Math.random() * (most - least + 1));

class Wallets extends Deployment {
  #keys = 0;

  async request(method, path, { body, key, query = "", killAt } = {}) {
    const event = {
      requestContext: { http: { method } },
      rawPath: path,
      rawQueryString: query,
      headers: { "idempotency-key": key },
      body: Buffer.from(JSON.stringify(body) ?? "").toString("base64"),
      isBase64Encoded: true,
    };
    const { result, error } = await this.invoke("HttpFunction", event, killAt);
    assert.equal(error, undefined);
    return result && { status: result.statusCode, ...JSON.parse(result.body) };
  }

  /** A client that repeats its request until it has an answer. */
  async post(path, body, killAt) {
    const key = `key${this.#keys++}`;
    let reply = await this.request("POST", path, { body, key, killAt });
    while ((reply?.status ?? 503) === 503) reply = await this.request("POST", path, { body, key });
    return reply;
  }

  /** Invokes the projection function for as long as the stream has records that pass the filter. */
  async drain(records, killAt) {
    for (let rounds = 0, isDue = false; (await records()).passed > 0 || isDue; rounds++) {
      assert.ok(rounds < 8, "the projections keep waking themselves");
      const outcomes = await Promise.all([
        this.invoke("ProjectionFunction", {}, rounds === 0 ? killAt : undefined),
        this.invoke("ProjectionFunction", {}),
      ]);
      for (const { error } of outcomes) assert.match(error ?? "none", /^(none|ConflictError)/);
      isDue = outcomes.some(({ killed, error }) => killed || error);
    }
  }
}

// They share nothing but the folder, and much of their time is spent waiting.
describe("examples/wallets", { concurrency: true }, () => {
  test("its types check, and its unit tests pass", async () => {
    await runScript("check").catch(({ stdout }) => assert.fail(stdout));
    assert.match((await runScript("test")).stdout, /pass 9\b/);
  });

  test("it asks for the versions that are tested", () => {
    const tested = JSON.parse(page("bindings/node/package.json")).devDependencies;
    const { "tally-store": tally, ...others } = {
      ...manifest.dependencies,
      ...manifest.devDependencies,
    };
    for (const [name, range] of Object.entries(others)) assert.equal(range, `^${tested[name]}`);
    assert.ok("esbuild" in manifest.dependencies, "`sam build` installs no devDependencies");
    const { version } = JSON.parse(page("package.json"));
    assert.equal(tally, `file:tally-store-${version}.tgz`);
    assert.ok(template.Resources.Tally.Properties.ContentUri.startsWith(`tally-${version}-`));
  });

  test("cfn-lint finds nothing in its template", async () => {
    const options = ["--include-checks", "I", "--", `${folder}/template.yaml`];
    await execute(`${source}/.venv/bin/cfn-lint`, options).catch((error) =>
      assert.fail(error.stdout || error),
    );
  });

  test("its template and the docs have the published filter and policy", () => {
    const [{ Pattern }] = template.Resources.Waking.Properties.FilterCriteria.Filters;
    assert.deepEqual(JSON.parse(Pattern), publishedFilter);
    assert.deepEqual(JSON.parse(block("docs/lambda.md", "json")), publishedFilter);
    const [, inCdk] = page("docs/lambda.md").match(/FilterCriteria\.filter\((.*?)\)/);
    assert.deepEqual(JSON.parse(inCdk.replace(/(\w+):/g, '"$1":')), publishedFilter);

    const [{ Action }] = JSON.parse(block("docs/dynamodb.md", "json")).Statement;
    const [granted] = template.Resources.StorePolicy.Properties.PolicyDocument.Statement;
    assert.deepEqual(granted.Action, Action);
    const [, actions] = page("docs/lambda.md").match(/STORE_ACTIONS = \[([^]*?)\]/);
    assert.deepEqual(actions.match(/dynamodb:\w+/g), Action);
  });

  test("it runs on a file as its README shows, and again after a restart", async () => {
    const lines = block("examples/wallets/README.md", "console").trim().split("\n");
    const commands = lines.filter((line) => line.startsWith("$ ")).map((line) => line.slice(2));
    const shown = lines.filter((line) => !line.startsWith("$ "));
    for (let start = 0; start < 2; start++) {
      const options = {
        cwd: folder,
        env: { ...env, PORT: "0", TALLY_STORE: "deployed.db" },
        stdio: ["ignore", "pipe", "inherit"],
      };
      const server = spawn("sh", ["-c", `exec ${manifest.scripts.start}`], options);
      const exit = once(server, "exit");
      try {
        const [listening] = await once(createInterface(server.stdout), "line");
        if (start === 0) {
          // A second start by mistake leaves the first running.
          const again = { cwd: folder, env: { ...env, PORT: listening.split(":").at(-1) } };
          await assert.rejects(execute("sh", ["-c", manifest.scripts.start], again), /EADDRINUSE/);
        }
        // A person is slower than the bonuses, which are the events 2 and 4.
        const waitFor = (position) =>
          `; curl -s localhost:3000/wallets/ada?position=${position} >/dev/null`;
        const paced = commands.map(
          (line, at) => line + (/^post wallets/.test(line) ? waitFor(2 * at) : ""),
        );
        const script = paced.join("\n").replaceAll("localhost:3000", listening.split("//")[1]);
        const { stdout } = await execute("bash", ["-c", script]);
        assert.deepEqual(stdout.trim().split("\n"), shown);
      } finally {
        server.kill("SIGTERM");
      }
      assert.deepEqual(await exit, [0, null]);
    }
    assert.ok(!existsSync(`${folder}/deployed.db`), "it has opened the store of the command line");
  });

  test(
    "deployed, it is exact under overlapping and killed invocations",
    { timeout: 600_000 },
    async (t) => {
      const app = new Wallets(folder);
      await app.start();
      t.after(() => app.stop());
      const [{ Pattern }] = template.Resources.Waking.Properties.FilterCriteria.Filters;
      const records = await followStream(app.names.EventsTable, JSON.parse(Pattern));

      // Both functions meet the empty table at once.
      const opening = Promise.all(
        WALLETS.slice(1).map((wallet) => app.post("/wallets", { wallet })),
      );
      assert.deepEqual(await app.invoke("ProjectionFunction", {}), {});
      await opening;
      assert.equal((await app.post("/wallets", { wallet: WALLETS[0] })).status, 201);
      await app.drain(records, between(8, 24));

      const balances = Object.fromEntries(WALLETS.map((wallet) => [wallet, BONUS]));
      // Enough deposits for the transfer that passes them on to store a snapshot.
      const store = await open(`dynamodb://${app.names.EventsTable}?endpoint=${emulator}`);
      t.after(() => store.close());
      const { type, data } = await app.post("/deposits", { wallet: "ada", amount: 1 });
      await store.append(times(15, () => ({ type, tags: ["wallet=ada"], data })));
      balances.cy += 16;
      assert.equal(
        (await app.post("/transfers", { from: "ada", to: "cy", amount: 16 })).status,
        201,
      );
      const { Items } = await ask("Scan", { TableName: app.names.EventsTable });
      assert.ok(
        Items.some(({ PK }) => PK.S.startsWith("N3#")),
        "no snapshot was stored",
      );

      const numbers = [];
      let position;
      async function work(killAt) {
        const first = between(0, 2);
        const data = { from: WALLETS[first], to: WALLETS[(first + 1) % 3], amount: between(1, 90) };
        const { status } = await app.post("/transfers", data, killAt?.[0]);
        if (status !== 409) {
          assert.ok(status <= 201);
          balances[data.from] -= data.amount;
          balances[data.to] += data.amount;
        }
        const invoice = await app.post("/invoices", { wallet: data.from, amount: 1 }, killAt?.[1]);
        numbers.push(invoice.data.number);
        position = invoice.position;
      }
      for (let round = 0; round < KILLS; round++) {
        const killAt = round % 2 ? [Infinity, between(1, 10)] : [between(1, 10), Infinity];
        await Promise.all([work(killAt), work()]);
        await app.drain(records, between(4, 20));
      }
      t.diagnostic(`${app.kills} invocations were killed`);
      assert.ok(app.kills >= KILLS);

      assert.deepEqual(
        numbers.sort((a, b) => a - b),
        times(2 * KILLS, (index) => index + 1),
      );
      for (const wallet of WALLETS) {
        const reply = await app.request("GET", `/wallets/${wallet}`, {
          query: `position=${position}`,
        });
        assert.deepEqual(reply, { status: 200, wallet, balance: balances[wallet] });
        assert.ok(reply.balance >= 0);
      }
      const { events } = await store.readAll(match.everything());
      assert.equal(events.filter(({ type }) => type === "InvoiceIssued").length, numbers.length);
      const published = new Set(app.published.map(({ Detail }) => JSON.parse(Detail).position));
      assert.deepEqual(
        [...published].sort((a, b) => a - b),
        events.map((event) => event.position),
      );
      await store.check();

      // The schedule finds nothing to do, and wakes nobody.
      await records();
      assert.deepEqual(await app.invoke("ProjectionFunction", {}), {});
      assert.equal((await records()).passed, 0);

      for (const [path, body] of [
        ["/transfers", { from: "ada", to: "bob", amount: -1 }],
        ["/wallets"],
      ]) {
        assert.equal((await app.post(path, body)).status, 400);
      }

      // An append that is too slow for its lease takes the large path, as this one does at once.
      process.env.AWS_ACCESS_KEY_ID = "sandbox0";
      t.after(() => (process.env.AWS_ACCESS_KEY_ID = env.AWS_ACCESS_KEY_ID));
      const writer = await open(`dynamodb://${app.names.EventsTable}?endpoint=${app.endpoint}`);
      await writer.transaction(async (txn) => {
        await txn.append({ type: "Large", tags: ["large"] });
        await txn.flush();
      });
      await writer.close();

      // Nothing more was needed than the policies allow, and nothing less. Lambda reads the stream.
      assert.deepEqual(app.denied, []);
      const used = [...app.used];
      for (const name of ["HttpFunction", "ProjectionFunction"]) {
        const unused = grantsOf(template, name).filter((grant) =>
          grant.endsWith("EventsTable.Arn")
            ? !used.some((each) => each.endsWith(grant))
            : !used.includes(`${name} ${grant}`) && !/Stream|GetRecords|Shard/.test(grant),
        );
        assert.deepEqual(unused, []);
      }
    },
  );
});
