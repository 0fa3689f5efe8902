// Reports each of the user's calls: to `onReport`, as a span, and as the `cost` of its result.
// One such call may be many of the library's, so it runs on a view of the session that has a meter.
import { version } from "./addon.js";
import { Meter } from "./session.js";
import { isTracing, startSpan } from "./tracing.js";

/**
 * @import * as api from "../types/index.js"
 * @import { Session } from "./session.js"
 * @typedef {(report: api.Report) => unknown} Listener
 */

const WITH_COST = new Set(["append", "transaction", "readAll", "decide", "fold", "stats"]);
const ITERATORS = new Set(["read", "subscribe", "export"]);

/**
 * A span that ends only with the process would make one trace of all that happens under it.
 * @param {string} operation
 * @param {unknown} options
 */
const isEndless = (operation, options) =>
  operation === "subscribe" || (operation === "run" && !Object(options).untilCaughtUp);

/**
 * What a listener throws must not make a stored write look failed.
 * @param {Listener} listener
 * @param {api.Report} report
 */
async function tell(listener, report) {
  try {
    await listener(report);
  } catch (error) {
    process.emitWarning(`onReport failed: ${error}`, "TallyWarning");
  }
}

class Observation {
  meter = new Meter();
  #operation;
  #isTraced;
  /** @type {Listener[]} */
  #listeners;
  #startedAt = 0;
  /** @type {import("./tracing.js").Span | undefined} */
  #span;

  /**
   * @param {Session} session
   * @param {string} operation
   * @param {unknown} options not yet checked
   */
  constructor(session, operation, options) {
    this.#operation = operation;
    this.#isTraced = isTracing() && !isEndless(operation, options);
    const listeners = new Set([Object(options).onReport, session.onReport]);
    this.#listeners = [...listeners].filter((listener) => typeof listener === "function");
  }

  get isWatched() {
    return this.#isTraced || this.#listeners.length > 0;
  }

  start() {
    this.#startedAt = performance.now();
    if (this.#isTraced) this.#span = startSpan(this.#operation, version);
    return this.#span;
  }

  /** @param {{ error?: unknown }} failure */
  end(failure = {}) {
    if (!this.isWatched) return;
    const { cost, attempts } = this.meter;
    const durationMs = performance.now() - this.#startedAt;
    const report = {
      operation: this.#operation,
      cost: { ...cost },
      attempts,
      durationMs,
      ...failure,
    };
    this.#span?.end(report);
    for (const listener of this.#listeners) void tell(listener, report);
  }
}

/**
 * @template T
 * @param {Session} session
 * @param {string} operation
 * @param {unknown} options
 * @param {(session: Session) => Promise<T>} call runs at once
 */
export async function reported(session, operation, options, call) {
  const observation = new Observation(session, operation, options);
  const work = () => call(session.metered(observation.meter));
  const span = observation.start();
  let result;
  try {
    result = await (span ? span.enclose(work) : work());
  } catch (error) {
    observation.end({ error });
    throw error;
  }
  observation.end();
  if (result && WITH_COST.has(operation)) {
    Object.defineProperty(result, "cost", { value: { ...observation.meter.cost } });
  }
  return result;
}

/**
 * The call lasts from the first step of the iteration to its end.
 * @param {AsyncIterableIterator<unknown>} iterator
 * @param {Observation} observation
 */
function watchSteps(iterator, observation) {
  /** @type {"new" | "started" | "ended"} */
  let stage = "new";
  const end = (/** @type {{ error?: unknown }} */ failure) => {
    if (stage === "started") observation.end(failure);
    stage = "ended";
  };
  for (const name of /** @type {const} */ (["next", "return", "throw"])) {
    const step = iterator[name]?.bind(iterator);
    if (!step) continue;
    iterator[name] = async (/** @type {unknown} */ value) => {
      if (stage === "new" && name === "next") {
        stage = "started";
        observation.start();
      }
      try {
        const result = await step(value);
        if (result.done) end({});
        return result;
      } catch (error) {
        end({ error });
        throw error;
      }
    };
  }
}

/**
 * @param {Session} session
 * @param {string} operation
 * @param {unknown} options
 * @param {(session: Session) => AsyncIterableIterator<unknown>} call
 */
function reportedIterator(session, operation, options, call) {
  const observation = new Observation(session, operation, options);
  const iterator = call(session.metered(observation.meter));
  if (observation.isWatched) watchSteps(iterator, observation);
  return iterator;
}

/**
 * Gives what `make` makes, with every method reported. A method's options are its last argument.
 * @template {object} T
 * @param {Session} session
 * @param {string} prefix of the operations' names
 * @param {(session: Session) => T} make
 * @returns {T}
 */
export function withReports(session, prefix, make) {
  const object = make(session);
  for (const [name, value] of Object.entries(object)) {
    if (typeof value !== "function") continue;
    const operation = prefix + name;
    const report = ITERATORS.has(operation) ? reportedIterator : reported;
    Reflect.set(object, name, (/** @type {unknown[]} */ ...given) =>
      report(session, operation, given.at(-1), (view) => Object(make(view))[name](...given)),
    );
  }
  return object;
}
