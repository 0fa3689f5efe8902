// With the real SDK. Every other test runs without it.
import assert from "node:assert/strict";
import { test } from "node:test";

import { context, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import * as sdk from "@opentelemetry/sdk-trace-base";
import { match, open, version } from "tally-store";
import * as v from "valibot";

import { freshUrl } from "./support.js";

/** The spans that end during `work`, which gets a store that was opened before tracing began. */
async function spansOf(work, options) {
  const store = await open(freshUrl(), options);
  const exporter = new sdk.InMemorySpanExporter();
  const spanProcessors = [new sdk.SimpleSpanProcessor(exporter)];
  trace.setGlobalTracerProvider(new sdk.BasicTracerProvider({ spanProcessors }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  try {
    await work(store);
    return exporter.getFinishedSpans();
  } finally {
    trace.disable();
    context.disable();
    await store.close();
  }
}

const within = (name, work) =>
  trace.getTracer("app").startActiveSpan(name, async (span) => {
    await work();
    span.end();
  });

const count = (query) => ({ query, initial: () => 0, fold: (n) => n + 1 });

test("a span's parent is its caller's span, and its callbacks' spans are its children", async () => {
  const spans = await spansOf((store) =>
    Promise.all([
      within("one", () =>
        store.decide({ n: count(match.tags("x")) }, async ({ n }) => {
          if (n === 0) await within("think", () => store.append({ type: "A", tags: ["x"] }));
          return { type: "B" };
        }),
      ),
      within("two", async () => {
        await store.transaction((each) => each.append({ type: "C" }));
        for await (const { type } of store.read(match.types("C"))) await store.counter(type).next();
      }),
    ]),
  );
  const nameOf = (id) => spans.find((span) => span.spanContext().spanId === id)?.name;
  assert.deepEqual(
    Object.fromEntries(spans.map((span) => [span.name, nameOf(span.parentSpanContext?.spanId)])),
    {
      one: undefined,
      "tally.decide": "one",
      think: "tally.decide",
      "tally.append": "think",
      two: undefined,
      "tally.transaction": "two",
      "tally.read": "two",
      "tally.counter.next": "two",
    },
  );
  const decide = spans.find(({ name }) => name === "tally.decide");
  assert.deepEqual(decide.attributes, {
    "db.system.name": "tally",
    "db.operation.name": "decide",
    "tally.attempts": 2,
    "tally.requests": 0,
    "tally.read_units": 0,
    "tally.write_units": 0,
  });
  assert.equal(decide.kind, SpanKind.CLIENT);
  assert.equal(decide.status.code, SpanStatusCode.UNSET);
  assert.equal(decide.instrumentationScope.version, version);
});

test("a failure marks its span, and nothing of the user's gets into any", async () => {
  const event = { type: "A", tags: ["user=SECRET"], data: 1, metadata: "SECRET" };
  const query = match.tags({ user: "SECRET" });
  const fail = (error) => () => Promise.reject(error);
  const calls = (store) => [
    () => store.append(event, { key: "SECRET" }),
    () => store.counter("SECRET").next(),
    () => store.append({ ...event, data: "SECRET" }),
    () => store.append(event, { condition: { failIfEventsMatch: query } }),
    () => store.decide({ SECRET: count(query) }, fail(new RangeError("SECRET"))),
    () => store.decide({ SECRET: count(query) }, fail("SECRET")),
    () => store.read(query, { signal: AbortSignal.abort("SECRET") }).next(),
    () => open("SECRET://user:SECRET@"),
  ];
  const spans = await spansOf(
    async (store) => {
      for (const call of calls(store)) await call().catch(() => {});
    },
    { schemas: { A: v.number() } },
  );
  const errors = ["SchemaError", "ConflictError", "RangeError", "_OTHER", "AbortError"];
  assert.deepEqual(
    spans.map(
      ({ status, attributes }) => status.code === SpanStatusCode.ERROR && attributes["error.type"],
    ),
    [false, false, ...errors, "InvalidError"],
  );
  const held = spans.map((span) => [span.name, span.attributes, span.status, span.events]);
  assert.doesNotMatch(JSON.stringify(held), /SECRET/);
});
