// Decisions and folds. The library drives them; addon/decide.c describes its questions.
import { throwIfAborted } from "./abort.js";
import { listOf } from "./append.js";
import * as check from "./check.js";
import { InvalidError } from "./errors.js";
import { contentsOf, decodeState, encodeState, isUnchanged } from "./state.js";
import { Writer } from "./wire.js";

/**
 * @import * as api from "../types/index.js"
 * @import { Session } from "./session.js"
 * @import { Reader } from "./wire.js"
 */

const STEP = { reset: 0, fold: 1, page: 2, resume: 3, decode: 4, encode: 5, decide: 6 };
const FIELDS = ["query", "initial", "fold", "latestOnly", "snapshot", "codec"];
const MOST_KEYS = 16;
const MOST_WARNINGS = 100;

/** @type {Set<string | undefined>} the snapshots that have had their warning */
const warned = new Set();

/** @param {unknown} value */
const isThenable = (value) => typeof Object(value).then === "function";

/** A projection, and its state during one call. */
class Folding {
  /** @type {unknown} */
  state;
  /** @type {unknown[] | undefined} those of the state that `decide` was given */
  #contents;
  /** @type {api.Codec<unknown> | undefined} */
  #codec;

  /**
   * @param {string} name
   * @param {unknown} given
   */
  constructor(name, given) {
    const { query, initial, fold, latestOnly, snapshot, codec } = check.fields(given, "it", FIELDS);
    this.name = name;
    this.query = /** @type {api.Query} */ (query);
    this.initial = check.callable(initial, "initial").bind(given);
    this.fold = check.callable(fold, "fold").bind(given);
    this.latestOnly = check.flag(latestOnly, "latestOnly");
    this.snapshot = snapshot === undefined ? undefined : check.text(snapshot, "snapshot");
    if (codec === undefined) return;
    if (snapshot === undefined) throw new InvalidError("a codec needs a snapshot's name");
    check.callable(Object(codec).encode, "codec.encode");
    check.callable(Object(codec).decode, "codec.decode");
    this.#codec = /** @type {api.Codec<unknown>} */ (codec);
  }

  /** Gives the state to `decide`, which may change it. A snapshot has its own copy. */
  lend() {
    this.#contents = this.snapshot === undefined ? contentsOf(this.state) : undefined;
    return this.state;
  }

  resume() {
    return new Writer().number(isUnchanged(this.state, this.#contents));
  }

  /** @param {Buffer} bytes */
  async decode(bytes) {
    try {
      this.state = await decodeState(bytes, this.#codec);
      return new Writer().number(true);
    } catch {
      return new Writer().number(false);
    }
  }

  async encode() {
    try {
      return {
        bytes: Buffer.concat([Uint8Array.of(1), await encodeState(this.state, this.#codec)]),
      };
    } catch (error) {
      this.#warn(error);
      return new Writer().number(false);
    }
  }

  /** @param {unknown} error */
  #warn(error) {
    if (warned.has(this.snapshot) || warned.size === MOST_WARNINGS) return;
    warned.add(this.snapshot);
    const cause = `${Object(error).message ?? error}${this.#codec ? "" : "; give it a codec"}`;
    const name = JSON.stringify(this.snapshot);
    process.emitWarning(`snapshot ${name} was not kept: ${cause}`, "TallyWarning");
  }
}

/**
 * @param {Writer} writer gets the projections
 * @param {unknown} given
 */
function takeProjections(writer, given) {
  const entries = Object.entries(check.fields(given, "the projections"));
  writer.number(entries.length);
  const foldings = entries.map(([name, value]) => {
    try {
      const folding = new Folding(name, value);
      writer.query(folding.query);
      return folding;
    } catch (error) {
      throw check.locate(error, `projection ${JSON.stringify(name)}`);
    }
  });
  writer.number(foldings.length);
  for (const { latestOnly, snapshot } of foldings) {
    writer.number(latestOnly).optionalString(snapshot, "snapshot");
  }
  return foldings;
}

/**
 * @param {Session} session
 * @param {Folding[]} foldings
 * @param {AbortSignal | undefined} signal
 * @param {() => Promise<Writer>} [propose]
 */
const answerSteps = (session, foldings, signal, propose) => async (/** @type {Reader} */ steps) => {
  for (;;) {
    throwIfAborted(signal);
    const step = steps.number();
    if (step === STEP.page) return undefined;
    if (step === STEP.decide) return propose?.();
    const folding = foldings[steps.number()];
    if (step === STEP.resume) return folding.resume();
    if (step === STEP.decode) return folding.decode(steps.rest());
    if (step === STEP.encode) return folding.encode();
    let state;
    if (step === STEP.reset) {
      state = folding.initial();
    } else {
      const event = session.schemas.read(steps.stored());
      state = folding.fold(folding.state, event instanceof Promise ? await event : event);
    }
    folding.state = isThenable(state) ? await state : state;
  }
};

/**
 * Deciders whose queries share an item wait for each other in the library, each on a thread.
 * @param {Folding[]} foldings
 */
const itemKeysOf = (foldings) =>
  foldings
    .flatMap(({ query }) => (query.items.length > 0 ? query.items.slice(0, MOST_KEYS) : [{}]))
    .slice(0, MOST_KEYS)
    .map(({ types = [], tags = [] }) => JSON.stringify([types, tags]));

/**
 * @param {Session} session
 * @param {unknown} projections
 * @param {unknown} decision
 * @param {unknown} given
 */
export async function decide(session, projections, decision, given) {
  const options = check.options(given, "maxAttempts", "latestOnly", "key");
  const request = new Writer();
  const foldings = takeProjections(request, projections);
  const choose = check.callable(decision, "decide");
  request
    .number(check.optionalWhole(options.maxAttempts, "maxAttempts", 1))
    .number(check.flag(options.latestOnly, "latestOnly"))
    .optionalString(options.key, "key");
  const propose = async () => {
    const events = await choose(
      Object.fromEntries(foldings.map((each) => [each.name, each.lend()])),
    );
    throwIfAborted(options.signal);
    return new Writer().events(listOf(events ?? []));
  };
  const { result, attempts } = await session.call({
    operation: "decide",
    request,
    options,
    answer: answerSteps(session, foldings, options.signal, propose),
    abortsAnswer: true,
    keys: itemKeysOf(foldings),
    semaphore: "decide",
  });
  const receipt = result.receipt();
  return receipt.last === 0 ? undefined : { ...receipt, attempts };
}

/**
 * @param {Session} session
 * @param {unknown} projections
 * @param {unknown} given
 */
export async function fold(session, projections, given) {
  const options = check.options(given);
  const request = new Writer();
  const foldings = takeProjections(request, projections);
  const { result } = await session.call({
    operation: "fold",
    request,
    options,
    answer: answerSteps(session, foldings, options.signal),
    abortsAnswer: true,
    semaphore: "fold",
  });
  const states = Object.fromEntries(foldings.map(({ name, state }) => [name, state]));
  return { states, head: result.number() };
}

/** @type {typeof api.projectionFor} */
export const projectionFor = () => (projection) => projection;
