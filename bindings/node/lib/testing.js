// tally-store/testing: given, when, then; and a database with no server to install.
import { once } from "node:events";
import { Worker } from "node:worker_threads";

import * as check from "./check.js";
import { UnsupportedError } from "./errors.js";
import { migrate } from "./migrate.js";

export { given } from "./given.js";

/** @param {any} cause */
const explain = (cause) =>
  cause?.code === "ERR_MODULE_NOT_FOUND"
    ? new UnsupportedError(
        "localDsql needs PGlite: npm install --save-dev @electric-sql/pglite @electric-sql/pglite-socket",
        { cause },
      )
    : cause;

/** @type {typeof import("../types/testing.js").localDsql} */
export async function localDsql(given) {
  const options = check.onlyOptions(given, "directory");
  const directory = /** @type {string | URL | undefined} */ (options.directory);

  // On its own thread it answers while this one is blocked, as in execFileSync, or has fake timers.
  // The process's own options, such as --input-type, may not suit a worker.
  const file = new URL("../lib/pglite-worker.js", import.meta.url); // also from cjs/
  const worker = new Worker(file, { execArgv: [] });
  const close = async () => void (await worker.terminate());
  try {
    const [address] = await once(worker, "message");
    const url = `postgres://postgres@${address}/postgres?dialect=dsql`;
    await migrate(url, { directory });
    return { url, close, [Symbol.asyncDispose]: close };
  } catch (error) {
    await close();
    throw explain(error);
  }
}
