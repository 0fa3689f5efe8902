// Runners in processes of their own, which die or freeze while they count events.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";

import { event, times } from "./support.js";

const KILLS = Number(process.env.TALLY_KILLS ?? 2);
const RUNNER = { checkpoint: "counts", untilCaughtUp: true, batchSize: 4, leaseMs: 500 };

/**
 * `module` exports `counting(store, setting, onEvent)`, which gives a read model. That adds 1 under
 * each event's position, after it has called `onEvent`.
 */
function start(url, module, setting, onEvent) {
  const text = `
    import { open } from "tally-store";
    import { counting } from "${module}";
    const store = await open(process.argv[1]);
    let events = 0;
    const model = counting(store, process.argv[2], () => { events++; ${onEvent} });
    await store.run({ ...${JSON.stringify(RUNNER)}, ...model });
    process.exit();`;
  const options = ["--no-warnings", "--input-type=module", "--eval", text, url, setting];
  return spawn(process.execPath, options, { stdio: ["ignore", "pipe", "inherit"] });
}

async function assertEachCountedOnce(store, model, counts) {
  await store.run({ ...RUNNER, ...model });
  const { events } = await store.readAll();
  assert.deepEqual(await counts(), Object.fromEntries(events.map(({ position }) => [position, 1])));
  assert.equal(await store.checkpoint("counts").lag(), 0);
}

/** Each runner dies within 20 ms of one of its first events: before, in or after a commit. */
export async function killAndCount({ store, url, module, setting, model, counts }) {
  for (let kill = 0; kill < KILLS; kill++) {
    await store.append(times(16, () => event("Counted")));
    const die = `const die = () => process.kill(process.pid, "SIGKILL");
      if (events === ${1 + Math.floor(Math.random() * 6)}) setTimeout(die, ${Math.random() * 20});
      if (events === 16) die();`;
    assert.deepEqual(await once(start(url, module, setting, die), "exit"), [null, "SIGKILL"]);
  }
  await assertEachCountedOnce(store, model, counts);
}

/** A runner freezes in its handler, and wakes after another has done its work. */
export async function freezeAndCount({ store, url, module, setting, model, counts }) {
  await store.append(times(10, () => event("Counted")));
  const freeze = `if (events === 6) { console.log("frozen"); process.kill(process.pid, "SIGSTOP"); }`;
  const child = start(url, module, setting, freeze);
  try {
    await once(child.stdout, "data");
    await assertEachCountedOnce(store, model, counts);
    child.kill("SIGCONT");
    assert.deepEqual(await once(child, "exit"), [0, null]); // its successor has caught up for it
    await assertEachCountedOnce(store, model, counts);
  } finally {
    child.kill("SIGKILL");
  }
}
