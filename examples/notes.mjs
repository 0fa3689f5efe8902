// Notes numbered 1, 2, 3... with no gap, from 25 writers of whom every fifth rolls back.
//
//     node notes.mjs [URL]      without a URL it runs on PGlite
import { migrate, open } from "tally-store";
import { localDsql } from "tally-store/testing";

const WRITERS = 25;

class ChangedMind extends Error {}

/**
 * @param {import("tally-store").Store} store
 * @param {number} writer
 */
async function writeNote(store, writer) {
  try {
    await store.sql.transaction(
      async (tx) => {
        const number = await tx.counter("notes/ada").next();
        await tx.query("INSERT INTO notes VALUES ($1, $2, $3)", ["ada", number, `from ${writer}`]);
        if (writer % 5 === 0) throw new ChangedMind(); // its number goes to the next writer
      },
      { retryOnConflict: true },
    );
  } catch (error) {
    if (!(error instanceof ChangedMind)) throw error;
  }
}

const local = process.argv[2] ? undefined : await localDsql();
const url = local?.url ?? process.argv[2];
await migrate(url, { directory: new URL("migrations", import.meta.url) });

const store = await open(url);
await Promise.all(Array.from({ length: WRITERS }, (_, index) => writeNote(store, index + 1)));
const { rows } = await store.sql.transaction((tx) =>
  tx.query("SELECT number FROM notes WHERE owner = $1 ORDER BY number", ["ada"]),
);
console.log(rows.map(({ number }) => number).join(" "));

await store.close();
await local?.close();
