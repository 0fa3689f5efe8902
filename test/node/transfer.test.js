import assert from "node:assert/strict";
import { createReadStream, createWriteStream } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";

import { AbortError, ClosedError, InvalidError, open } from "tally-store";

import { bulky, event, latch, storeTest, typesIn } from "./support.js";

async function backup() {
  const store = await open("memory:");
  await store.append(bulky(12), { key: "k" });
  await store.counter("n").reset(2n ** 62n);
  await store.checkpoint("c").advance(5);
  const bytes = await buffer(store.export());
  await store.close();
  return bytes;
}

storeTest("an export goes in and out through streams, and stays the same", async (store) => {
  const bytes = await backup();
  const totals = await store.import([Buffer.alloc(0), bytes.subarray(0, 1), bytes.subarray(1)]);
  assert.deepEqual(totals, { events: 12, counters: 1, checkpoints: 1, head: 12 });
  assert.equal((await store.append(bulky(12), { key: "k" })).repeated, true);

  const path = join(tmpdir(), "backup.jsonl.gz");
  await pipeline(store.export(), createGzip(), createWriteStream(path));
  const copy = await open("memory:");
  await copy.import(createReadStream(path).pipe(createGunzip()));
  assert.deepEqual(await copy.readAll(), await store.readAll());
  assert.equal(await copy.counter("n").current(), 2n ** 62n);
  await copy.close();
});

storeTest("an import that fails leaves the store empty, and can be run again", async (store) => {
  const bytes = await backup();
  await assert.rejects(store.import(bytes.subarray(0, -100)), InvalidError);
  await assert.rejects(store.import(createReadStream(join(tmpdir(), "none"))), { code: "ENOENT" });
  for (const source of ["backup.jsonl", undefined, {}, [bytes.toString()]]) {
    await assert.rejects(store.import(source), InvalidError);
  }
  assert.deepEqual(await typesIn(store), []);
  assert.equal((await store.import(bytes)).events, 12);

  const refused = new PassThrough().end(bytes);
  await assert.rejects(store.import(refused), /not empty/);
});

storeTest("a silent source holds up neither an abort nor the close", async (store) => {
  async function importSilence(options) {
    const [asked, ask] = latch();
    async function* silence() {
      yield Buffer.from('{"tally_export":1}\n');
      await new Promise(() => ask());
    }
    const importing = store.import(silence(), options);
    await asked;
    return { importing };
  }
  const controller = new AbortController();
  const aborted = await importSilence({ signal: controller.signal });
  controller.abort();
  await assert.rejects(aborted.importing, AbortError);
  assert.deepEqual(await typesIn(store), []);

  const { importing } = await importSilence();
  await Promise.all([assert.rejects(importing, ClosedError), store.close()]);
});

storeTest("an export can be left, and one that is cut off never ends quietly", async (store) => {
  await store.append(bulky(20));
  for await (const piece of store.export()) {
    assert.match(Buffer.from(piece).toString(), /^{"tally_export":2}/);
    break;
  }
  const controller = new AbortController();
  const [aborted, closed] = [store.export({ signal: controller.signal }), store.export()];
  await Promise.all([aborted.next(), closed.next()]);
  await store.append(event("Beside"));
  controller.abort();
  await assert.rejects(buffer(aborted), AbortError);
  await store.close();
  await assert.rejects(buffer(closed), ClosedError);
});
