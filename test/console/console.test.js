// The console, in Chromium. Every page must keep to its server and its policy, and throw nothing.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { history } from "./sample.js";
import { browserPath, launch, Tally } from "./support.js";

const PATIENCE_MS = 60_000;
const HISTORY = history(600);
const dynamodb = process.env.TALLY_TEST_DYNAMODB;

// scripts/setup installs a browser on Linux only.
describe("the console", { skip: !browserPath && process.platform !== "linux" }, () => {
  let browser, page, faults, origin;

  before(async () => {
    browser = await launch();
    page = await browser.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on(
      "console",
      (line) => /Security Policy|Trusted/i.test(line.text()) && faults.push(line.text()),
    );
    page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
  });
  after(() => browser?.close());

  function claim(name, work, { url, options, skip } = {}) {
    test(name, { skip }, async () => {
      faults = [];
      const tally = new Tally(url);
      try {
        const open = async (view = "") => {
          origin = await tally.serve(options?.(tally));
          await page.goto(`${origin}/${view && `#/${view}`}`);
        };
        await work(tally, open);
        assert.deepEqual(faults, []);
      } finally {
        await page.goto("about:blank");
        await tally.remove();
      }
    });
  }

  const see = (text) => page.locator("main").getByText(text).first().waitFor();
  const press = (name, role = "link") =>
    page.getByRole(role, { name, exact: true }).first().click();
  const show = (view) => page.goto(`${origin}/console/#/${view}`);
  const positionsOf = (events) => events.map(({ position }) => position);
  const linesOf = (text) => text.split("\n").filter(Boolean).map(JSON.parse);

  /** Waits until the table has just these events. */
  async function seeEvents(positions) {
    const shown = () => page.locator(".events .position").allTextContents();
    for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await page.waitForTimeout(20)) {
      if ((await shown()).join() === positions.join()) return;
    }
    assert.deepEqual((await shown()).map(Number), positions);
  }

  async function snippet(language) {
    await press(language, "button");
    return page.locator(".snippet pre").textContent();
  }

  claim("an empty store says what to do, and a lost server is named", async (tally, open) => {
    await open();
    await see("The store has no events yet");
    for (const [view, text] of [
      ["projections", "There are no projections"],
      ["counters", "There are no counters"],
      ["events/7", "There is no event at this position"],
      ["events?since=Tuesday", '"Tuesday" is neither a date'],
      ["events?after=x", '"after" must be a position'],
      ["events?since=2026-01-27&until=2026-01-27", "set Until to the next"],
      ["nowhere", "no such view"],
    ]) {
      await show(view);
      await see(text);
    }
    await tally.stop();
    await press("Events");
    await see("The server does not answer");
  });

  claim("the overview counts, and a bar leads by keyboard to its events", async (tally, open) => {
    const stray = { position: 601, time: "1970-01-01T00:00:00Z", type: "Stray" };
    tally.run(["import", "--events"], [...HISTORY, stray]);
    await open();
    const fees = HISTORY.filter(({ type }) => type === "FeePaid");
    assert.match(
      await page.locator("tr", { hasText: "FeePaid" }).textContent(),
      RegExp(`^FeePaid${fees.length}`),
    );
    const labels = await page
      .locator(".plot a")
      .evaluateAll((all) => all.map((one) => one.ariaLabel));
    const counts = labels.map((label) => Number(/: (\d+) event/.exec(label)[1]));
    assert.equal(
      counts.reduce((sum, count) => sum + count),
      601,
    );
    assert.ok(counts.length > 20, "the stray time has not squeezed the others");

    await page.locator("#refresh").focus();
    for (const key of ["Tab", "Home", "Enter"]) await page.keyboard.press(key);
    await seeEvents([601]);
  });

  claim("events are filtered and paged both ways, as the command shows", async (tally, open) => {
    tally.run(["import", "--events"], HISTORY);
    await open("events");
    await seeEvents(positionsOf(HISTORY.slice(-50)).reverse());

    await page.getByLabel("Type", { exact: true }).fill("StudentSubscribed");
    await page.locator("option[value=StudentSubscribed]").waitFor({ state: "attached" });
    await page.getByLabel("Since").fill("2026-01-05 06:00");
    await page.getByLabel("Before").fill("590");
    await page.keyboard.press("Enter");
    const wanted = positionsOf(
      HISTORY.filter(
        ({ type, time, position }) =>
          type === "StudentSubscribed" && time >= "2026-01-05T06" && position < 590,
      ),
    ).reverse();
    await seeEvents(wanted.slice(0, 50));
    await see(`${wanted.length} events`);

    await page.locator("#older").focus();
    for (const from of [50, 100]) {
      await page.keyboard.press("Enter");
      await seeEvents(wanted.slice(from, from + 50));
    }
    await page.reload();
    await seeEvents(wanted.slice(100, 150));
    const printed = execFileSync("sh", ["-c", await snippet("Command")], tally.options);
    assert.deepEqual(positionsOf(linesOf(printed)), wanted.slice(100, 150));
    assert.match(
      await snippet("TypeScript"),
      /match\.types\("StudentSubscribed"\);\n.*since: "2026-01-05T06:00:00Z"/,
    );
    await press("Newer");
    await seeEvents(wanted.slice(50, 100));
  });

  claim("a tag leads to its timeline, and that to related entities", async (tally, open) => {
    tally.run(["import", "--events"], HISTORY);
    await open("events");
    await press("course=c2");
    const own = HISTORY.filter(({ tags }) => tags.includes("course=c2"));
    await seeEvents(positionsOf(own.slice(0, 50)));
    await press("Related entities");
    const student = own.find(({ tags }) => tags.length > 1).tags[1];
    const shared = own.filter(({ tags }) => tags.includes(student));
    await page.getByLabel(RegExp(`^${shared.length} events? with ${student}$`)).click();
    await seeEvents(positionsOf(shared));
  });

  claim("an event keeps its digits, and shows bytes and erasures", async (tally, open) => {
    const data = '{"2":9007199254740993,"1":[19.90,1E+400,{},[]],"1":"}\\",:"}';
    tally.run(
      ["append"],
      [
        `{"type":"Paid","data":${data},"metadata":null}`,
        { type: "Scanned", data_base64: btoa("\0\xffPDF") },
        { type: "Named", data: { name: "Ada" } },
      ],
    );
    tally.run(["erase", "--type", "Named", "--yes"]);
    await open("events/1");
    const laidOut = await page.locator(".json").first().textContent();
    assert.equal(laidOut.replace(/\s/g, ""), data);
    assert.ok(
      laidOut.startsWith(
        '{\n  "2": 9007199254740993,\n  "1": [\n    19.90,\n    1E+400,\n    {},\n',
      ),
    );

    await press("Events");
    await page.getByRole("button", { name: "binary, 5 bytes" }).press("Enter");
    assert.match(await page.locator(".dump").textContent(), /^0000 {2}00 ff 50 44 46 +\.\.PDF$/);
    await page.getByRole("button", { name: "erased" }).click();
    await see("An erasure has removed");
    await show("events/4");
    await see("It names the events 3");
    await press("Earlier events");
    await seeEvents([3, 2, 1]);
  });

  claim("text stays text, in the page and in every shell", async (tally, open) => {
    const markup = "<img src=x onerror=alert(1)>";
    const tags = [markup, "-x", 'a\\\' $(touch made) `b` "!c" \\', "é\u202e&#?%20+ ", "id="];
    tally.run(
      ["append"],
      [{ type: markup, tags, data: { [markup]: "</pre><script>" } }, { type: "Other" }],
    );
    tally.run(["counter", "next", markup]);
    tally.failRunner(markup, markup);
    await open();
    for (const view of ["", "counters", "projections", "related?tag=-x", "live", "events/1"]) {
      await show(view);
      await page.reload();
      await see(markup);
      assert.equal(await page.locator("main img, main script").count(), 0);
    }
    await see("é\\u202e&");
    await page.locator(".tag").nth(3).click();
    await seeEvents([1]);

    await show(
      `events?${new URLSearchParams([["type", markup], ...tags.map((tag) => ["tag", tag])])}`,
    );
    await see("All of the tags");
    const command = await snippet("Command");
    for (const shell of ["sh", "bash", "zsh", "fish"]) {
      const printed = execFileSync(shell, ["-c", command], tally.options);
      assert.deepEqual(positionsOf(linesOf(printed)), [1], shell);
    }
    const [, query] = /^const query = (.*);/.exec(await snippet("TypeScript"));
    assert.deepEqual(new Function(`return ${query}`)(), { items: [{ types: [markup], tags }] });
  });

  claim("following misses nothing in a pause or a restart of the server", async (tally, open) => {
    const append = (tag) => tally.run(["append", "--type", "T", "--tag", tag]);
    append("x");
    await open("live?tag=x");
    await see(/^Live$/);
    append("y");
    append("x");
    await seeEvents([3, 1]);

    await press("Pause", "button");
    append("x");
    await page.waitForTimeout(500);
    await seeEvents([3, 1]);
    await press("Resume", "button");
    await seeEvents([4, 3, 1]);

    await tally.stop();
    await see("Reconnecting");
    append("x");
    await tally.serve([], new URL(origin).host);
    await seeEvents([5, 4, 3, 1]);
  });

  claim("a projection is skipped and reset only after confirmation", async (tally, open) => {
    tally.run(["append"], [{ type: "A" }, { type: "Bad" }, { type: "A" }]);
    tally.failRunner("mail/er", "Bad");
    const stored = () => linesOf(tally.run(["checkpoint", "list"]))[0];
    await open("projections");
    await see(stored().error.message);
    const body = JSON.stringify({ owner: "worker-7", lease_ms: 600_000 });
    const headers = { "Content-Type": "application/json" };
    await fetch(`${origin}/v1/checkpoints/search/acquire`, { method: "POST", headers, body });

    await press("Skip mail/er", "button");
    await page.locator("dialog").getByText(stored().error.message).waitFor();
    await page.keyboard.press("Enter"); // which cancels
    await page.locator("dialog").waitFor({ state: "detached" });
    assert.equal(stored().error.position, 2);
    await press("Skip mail/er", "button");
    await press("Skip the event", "button");
    await see("worker-7");
    assert.deepEqual(stored(), { name: "mail/er", position: 2, lag: 1 });

    await press("Reset mail/er", "button");
    await page.getByLabel("New position").fill("99");
    await page.keyboard.press("Enter");
    await see("The server refused this");
    await page.getByLabel("New position").fill("3");
    await page.keyboard.press("Enter");
    await see("Caught up");
    assert.equal(stored().position, 3);
  });

  claim("counters are listed by prefix, in pages, with all their digits", async (tally, open) => {
    tally.run(["counter", "reset", "big", "9223372036854775807"]);
    await open("counters");
    await see("9,223,372,036,854,775,807");
    const put = {
      method: "PUT",
      headers: { "Content-Type": "application/json" },
      body: '{"value":1}',
    };
    await Promise.all(
      Array.from({ length: 201 }, (_, i) => fetch(`${origin}/v1/counters/n%2F${100 + i}`, put)),
    );
    await page.getByLabel("Names that start with").fill("n/");
    await page.keyboard.press("Enter");
    await press("Next page");
    await see("n/300");
    assert.equal(await page.locator("tbody tr").count(), 1);
    assert.equal(await snippet("Command"), "tally counter list --prefix n/");
  });

  const TOKEN = "a-token-for-this-test";
  claim(
    "a token is asked for, limits what may be done, and is in no URL",
    async (tally, open) => {
      page.on("request", (request) => request.url().includes(TOKEN) && faults.push(request.url()));
      tally.run(["checkpoint", "reset", "mailer"]);
      await open("projections");
      await page.getByLabel("Token").fill("wrong");
      await page.keyboard.press("Enter");
      await see("does not know that token");
      await page.keyboard.type(`${TOKEN}\n`);
      await see("a token that may consume");
      assert.ok(await page.getByRole("button", { name: "Reset mailer" }).isDisabled());
      assert.ok(!page.url().includes(TOKEN));
      await show("live");
      await see(/^Live$/);
      await press("Sign out", "button");
      await see("This server needs one of its tokens");
      assert.equal(await page.evaluate("sessionStorage.length + localStorage.length"), 0);
    },
    {
      options({ folder }) {
        writeFileSync(join(folder, "tokens"), `viewer read ${TOKEN}\n`);
        return ["--tokens", "tokens"];
      },
    },
  );

  claim("no view is wider than a phone", async (tally, open) => {
    const long = "w".repeat(300);
    tally.run(["append"], [{ type: long, tags: [long, "x"], data: { [long]: long } }]);
    tally.run(["counter", "reset", long, "9223372036854775807"]);
    tally.failRunner(long, long);
    await page.setViewportSize({ width: 360, height: 740 });
    await open();
    for (const view of ["", "events", "events/1", "related?tag=x", "projections", "counters"]) {
      await show(view);
      await page.reload();
      await see(long);
      assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360, view);
    }
    await page.setViewportSize({ width: 1280, height: 720 });
  });

  const spent = async () => (await (await fetch(`${origin}/v1/status`)).json()).spent.read_units;
  const quote = async () => Number(/\d+/.exec(await page.locator(".cost strong").textContent()));

  claim(
    "on DynamoDB the log is read only once its cost is accepted",
    async (tally, open) => {
      const data = "x".repeat(4000);
      tally.run(
        ["import", "--events"],
        HISTORY.map((event) => ({ ...event, data })),
      );
      await open();
      await see("Unfinished appends");
      const quoted = await quote();
      const before = await spent();
      await press("Read the log", "button");
      await page.locator(".plot").waitFor();
      const paid = (await spent()) - before;
      assert.ok(paid > quoted / 1.5 && paid < quoted * 1.5, `${paid} for ${quoted}`);

      await page.reload();
      await page.locator(".plot a").last().click();
      await see("A search by time may read");
      await press("Search", "button");
      await page.locator(".events").waitFor();
      await show("events");
      await press("Count them", "button");
      await see("Counting may read");
    },
    { skip: !dynamodb, url: `dynamodb://console${process.pid}?endpoint=${dynamodb}` },
  );

  claim(
    "on DynamoDB the quote for a filter allows for fetching each append on its own",
    async (_, open) => {
      await open("counters");
      const data = "x".repeat(1000); // too large for the tag's index to carry
      const body = JSON.stringify({ events: [{ type: "A", tags: ["x"], data }] });
      const headers = { "Content-Type": "application/json" };
      for (let i = 0; i < 110; i++) {
        await fetch(`${origin}/v1/append`, { method: "POST", headers, body });
      }
      for (const filter of ["tag=x", "type=A&after=1"]) {
        await show(`events?${filter}`);
        await press("Count them", "button");
        const quoted = await quote();
        const before = await spent();
        await press("Count", "button");
        await see(/^1\d\d events$/);
        const paid = (await spent()) - before;
        assert.ok(paid > quoted / 1.5 && paid < quoted * 1.5, `${paid} for ${quoted}`);
      }
    },
    { skip: !dynamodb, url: `dynamodb://appended${process.pid}?endpoint=${dynamodb}` },
  );
});
