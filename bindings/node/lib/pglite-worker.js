// The thread of localDsql: serves an empty database on loopback, and posts its address.
import { parentPort } from "node:worker_threads";

import { PGlite } from "@electric-sql/pglite";
import { PGLiteSocketServer } from "@electric-sql/pglite-socket";

const SYNC = Uint8Array.of("S".charCodeAt(0), 0, 0, 0, 4);

/** The first bytes of Sync, Query and the start-up message, which ReadyForQuery answers. */
const ANSWERED_WITH_STATUS = "SQ\0";

/**
 * All connections share PGlite's one session, and the server keeps it for one of them only while
 * `isInTransaction`. Outside a transaction, one's Bind could then meet another's Parse, and run the
 * wrong statement. So here the session is in use until it has said that it is idle.
 * @param {PGlite} db
 */
function sharedSession(db) {
  let isInUse = false;
  return {
    waitReady: db.waitReady,
    runExclusive: db.runExclusive.bind(db),
    isInTransaction: () => isInUse,

    /** @type {PGlite["execProtocolRawStream"]} */
    async execProtocolRawStream(message, { onRawData }) {
      const type = String.fromCharCode(message[0]);
      if (type === "X") return; // Terminate ends a connection, not the session
      let lastByte = 0;
      await db.execProtocolRawStream(message, {
        onRawData(data) {
          lastByte = data.at(-1) ?? lastByte;
          onRawData(data);
        },
      });
      isInUse = !ANSWERED_WITH_STATUS.includes(type) || String.fromCharCode(lastByte) !== "I";
    },

    /**
     * The server rolls back with this when the connection that has the session closes.
     * @param {string} statement
     */
    async exec(statement) {
      await db.execProtocolRaw(SYNC);
      await db.exec(statement);
      isInUse = false;
    },
  };
}

async function serve() {
  const db = /** @type {PGlite} */ (/** @type {unknown} */ (sharedSession(await PGlite.create())));

  // PostgreSQL's timeouts run on this thread's timers, and nothing else here does. One that fired,
  // as for a transaction that is held at a breakpoint, would end the one session and the database.
  Object.assign(globalThis, { setTimeout: () => 1 });

  const server = new PGLiteSocketServer({ db, host: "127.0.0.1", port: 0, maxConnections: 1000 });
  await server.start();
  parentPort?.postMessage(server.getServerConn());
}

// Thrown outside the promise, a failure reaches the parent however Node treats rejections.
serve().catch((error) =>
  queueMicrotask(() => {
    throw error;
  }),
);
