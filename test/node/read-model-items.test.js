// tally-store/dynamodb, on the AWS SDK.
import assert from "node:assert/strict";

import { DeleteCommand, GetCommand, ScanCommand } from "@aws-sdk/lib-dynamodb";
import { ConflictError, InvalidError } from "tally-store";
import { readModel } from "tally-store/dynamodb";

import { createTable } from "./aws.js";
import { addOne, client, counting, key } from "./counting-items.js";
import { freezeAndCount, killAndCount } from "./kills.js";
import { DEPOSITS, runExample } from "./read-model-page.js";
import { event, storeTest, times } from "./support.js";

const itemsTest = (name, body) =>
  storeTest(name, async (store, url) => {
    const table = await createTable({
      AttributeDefinitions: [{ AttributeName: "id", AttributeType: "S" }],
      KeySchema: [{ AttributeName: "id", KeyType: "HASH" }],
    });
    async function counts() {
      const { Items } = await client.send(new ScanCommand({ TableName: table }));
      return Object.fromEntries(Items.filter(({ n }) => n).map(({ id, n }) => [id, n]));
    }
    const run = (handlers, checkpoint = "counts") =>
      store.run(
        readModel(client, {
          checkpoint,
          untilCaughtUp: true,
          maxAttempts: 1,
          table,
          key,
          ...handlers,
        }),
      );
    const model = counting(store, table, () => {});
    const module = "./counting-items.js";
    await body({ store, url, table, counts, run, model, module, setting: table });
  });

itemsTest("items count each event once, wherever their runner is killed", killAndCount);
itemsTest("a frozen runner changes no item once another has taken over", freezeAndCount);

itemsTest("a batch is split to fit, and where it names an item twice", async (scene) => {
  const { store, table, counts, run } = scene;
  await store.append(times(8, () => event("Counted")));
  const sizes = [];
  await run({
    handleBatch(events) {
      sizes.push(events.length);
      return events.flatMap(({ position }) =>
        position > 6
          ? addOne(table, "shared")
          : times(20, (n) => addOne(table, `${position}/${n}`)),
      );
    },
  });
  assert.deepEqual(sizes, [8, 4, 4, 2, 2, 1, 1]);
  const { shared, ...others } = await counts();
  assert.deepEqual([shared, Object.values(others)], [2, times(120, () => 1)]);
});

itemsTest("an event may have 99 actions, and no more", async ({ store, table, counts, run }) => {
  await store.append([event("Fits"), event("Overflows")]);
  const handle = ({ position }) => times(98 + position, (n) => addOne(table, n));
  await assert.rejects(run({ handle }), /event 2 has 100 actions/);
  assert.deepEqual(
    Object.values(await counts()),
    times(99, () => 1),
  );
  await store.checkpoint("counts").skip();
  await store.append(event("Later"));
  await run({ handle: ({ type }) => [addOne(table, type)] });
  const { Later, Overflows } = await counts();
  assert.deepEqual([Later, Overflows], [1, undefined]);
});

itemsTest("read models share an item, and start again without it", async (scene) => {
  const { store, table, counts, run, model } = scene;
  await store.append([event("Counted"), event("Ignored"), event("Counted"), event("Ignored")]);
  const handle = ({ type }) => (type === "Counted" ? [addOne(table, "all")] : []);
  for (const checkpoint of ["counts", "other", "counts"]) await run({ handle }, checkpoint);
  const item = { TableName: table, Key: key };
  const { Item } = await client.send(new GetCommand(item));
  assert.deepEqual(Item, { ...key, "position:counts": 4, "position:other": 4 });

  await client.send(new DeleteCommand(item));
  const late = model.handleBatch([{ position: 5 }], { checkpoint: "counts", after: 4 });
  await assert.rejects(late, ConflictError);
  await run({ handle });
  assert.deepEqual(await counts(), { all: 6 });
});

itemsTest("a handler's mistakes are named", async ({ store, table, run }) => {
  await store.append(event("Counted"));
  assert.throws(() => run({}), InvalidError);
  await assert.rejects(run({ handle: () => [], tabel: table }), /unknown field "tabel"/);
  await assert.rejects(run({ handle() {} }), /the actions that a handler returns must be an array/);
  const check = { TableName: table, Key: { id: "x" }, ConditionExpression: "attribute_exists(id)" };
  const failing = run({ handle: () => [{ ConditionCheck: check }] });
  await assert.rejects(failing, { name: "TransactionCanceledException" });
});

itemsTest("the page's example of items adds up", async ({ store, table: TableName }) => {
  await store.append(DEPOSITS);
  await runExample("tally-store/dynamodb", { store, documentClient: client, TableName });
  const { Item } = await client.send(new GetCommand({ TableName, Key: { id: "wallet/ada" } }));
  assert.equal(Item.balance, 5);
});
