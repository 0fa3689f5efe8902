import assert, { AssertionError } from "node:assert/strict";
import { test } from "node:test";

import { DeclinedError, match, SchemaError, tags } from "tally-store";
import { given } from "tally-store/testing";
import { z } from "zod";

const booked = (course, data) => ({ type: "Booked", tags: tags({ course }, "seat"), data });

const book = (course) => (store) =>
  store.decide(
    { taken: { query: match.tags({ course }), initial: () => 0, fold: (n) => n + 1 } },
    ({ taken }) => {
      if (taken >= 2) throw new DeclinedError("full");
      return booked(course, { seat: taken + 1 });
    },
  );

test("then compares what was appended, under the real queries", async () => {
  const outcome = given([booked("a"), booked("b"), booked("b")]).when(book("a"));
  await outcome.then(booked("a", { seat: 2 }));
  await outcome.then([{ type: "Booked", data: { seat: 2 } }]);
  await outcome.then({ type: "Booked", tags: ["seat", "course=a"], data: { seat: 2 } });
  const right = booked("a", { seat: 2 });
  const wrongs = [
    [],
    [right, right],
    booked("a"),
    booked("b", right.data),
    { ...right, metadata: 1 },
  ];
  for (const wrong of wrongs) await assert.rejects(outcome.then(wrong), AssertionError);
  await assert.rejects(outcome.thenThrows(), /nothing was thrown, and it appended Booked/);
  await given()
    .when(() => {})
    .then([]);
});

test("thenThrows wants that error, and nothing appended", async () => {
  const full = given([booked("a"), booked("a")]);
  for (const expected of [undefined, DeclinedError, /full/, { message: "full" }]) {
    await full.when(book("a")).thenThrows(expected);
  }
  await assert.rejects(full.when(book("a")).thenThrows(/empty/), AssertionError);
  await assert.rejects(full.when(book("a")).then([]), DeclinedError);
  const both = (store) => book("b")(store).then(() => book("a")(store));
  await assert.rejects(full.when(both).thenThrows(), /it threw, but had appended Booked/);
});

test("schemas apply, and a test that expects nothing fails", async () => {
  const schemas = { Booked: z.object({ seat: z.int().max(1) }) };
  await given([], { schemas })
    .when(book("a"))
    .then(booked("a", { seat: 1 }));
  await given(booked("a", { seat: 1 }), { schemas })
    .when(book("a"))
    .thenThrows(SchemaError);
  await assert.rejects(given(booked("a"), { schemas }).when(book("a")).thenThrows(), SchemaError);
  await assert.rejects(async () => given().when(book("a")), /must end with \.then/);
});
