// Runners. The library drives them; addon/runner.c describes its questions.
import { inspect } from "node:util";

import { throwIfAborted } from "./abort.js";
import { listOf } from "./append.js";
import * as check from "./check.js";
import { ClosedError } from "./errors.js";
import { closedError } from "./session.js";
import { Writer } from "./wire.js";

/**
 * @import { Session } from "./session.js"
 * @import { Reader } from "./wire.js"
 */

const CALLBACKS = ["handle", "handleBatch", "react", "resume", "flush", "onCaughtUp"];
const SETTINGS = ["untilCaughtUp", "batchSize", "timeLeftMs", "maxAttempts", "leaseMs", "owner"];

/** More than the library keeps. */
const LONGEST_ERROR = 1000;

/**
 * A deadline that has passed is no mistake: the run stops at once.
 * @param {unknown} value
 */
function timeLeftMs(value) {
  if (value === undefined || value === Infinity) return 0;
  if (typeof value !== "number" || Number.isNaN(value)) {
    throw check.refuse("timeLeftMs", "a number", value);
  }
  return Math.min(Math.max(Math.floor(value), 1), Number.MAX_SAFE_INTEGER);
}

/** @param {Record<string, unknown>} options */
function requestOf(options) {
  const request = new Writer()
    .string(options.checkpoint, "checkpoint")
    .optionalQuery(options.query);
  if (options.handleBatch === undefined && options.react === undefined) {
    check.callable(options.handle, "handle");
  }
  for (const name of CALLBACKS) {
    request.number(check.optionalCallable(options[name], name) !== undefined);
  }
  return request
    .number(check.flag(options.untilCaughtUp, "untilCaughtUp"))
    .number(check.optionalWhole(options.batchSize, "batchSize", 1))
    .number(timeLeftMs(options.timeLeftMs))
    .number(check.optionalWhole(options.maxAttempts, "maxAttempts", 1))
    .number(check.optionalWhole(options.leaseMs, "leaseMs", 1))
    .optionalString(options.owner, "owner");
}

/** @param {unknown} error */
function describe(error) {
  const { name, message } = Object(error);
  const text = typeof message === "string" ? `${name ?? "Error"}: ${message}` : inspect(error);
  return text.slice(0, LONGEST_ERROR).replace(/\0|\p{Surrogate}/gu, "?");
}

class Answers {
  /** @type {{ error: unknown } | undefined} What the latest attempt threw. */
  failure;

  /**
   * @param {Session} session
   * @param {unknown} runner the `this` of its callbacks
   * @param {check.CallOptions & Record<string, unknown>} options
   */
  constructor(session, runner, options) {
    this.session = session;
    this.runner = runner;
    this.options = options;
  }

  /** @param {Reader} question */
  async to(question) {
    const name = question.string();
    if (name !== "flush" && name !== "onCaughtUp") {
      throwIfAborted(this.options.signal);
      this.failure = undefined;
    }
    try {
      return await this.#perform(name, question);
    } catch (error) {
      if (name === "onCaughtUp" || this.options.signal?.aborted) throw error;
      this.failure = { error };
      return new Writer().optionalString(describe(error), "an error");
    }
  }

  /**
   * @param {string} name
   * @param {Reader} question
   */
  async #perform(name, question) {
    const { schemas } = this.session;
    const run = {
      checkpoint: this.options.checkpoint,
      token: question.number(),
      after: question.number(),
      attempt: question.number(),
    };
    const events = [];
    for (let left = question.number(); left > 0; left--) {
      events.push(await schemas.read(question.stored()));
    }
    const given = name === "handleBatch" ? [events] : events;
    const callback = check.callable(this.options[name], name);
    const result = await callback.call(
      this.runner,
      ...given,
      ...(name === "onCaughtUp" ? [] : [run]),
    );

    const answer = new Writer().number(false);
    if (name === "resume") answer.number(check.whole(result ?? 0, "the position that resume gave"));
    if (name === "react") answer.events(listOf(result ?? []));

    // The session would too, but a misfit is this attempt's failure.
    if (schemas.areGiven && answer.hasEvents) await schemas.validate(answer.writtenEvents());
    return answer;
  }
}

/**
 * @param {Session} session
 * @param {unknown} given
 */
export async function run(session, given) {
  const options = check.options(given, "checkpoint", "query", ...CALLBACKS, ...SETTINGS);
  const request = requestOf(options);
  const answers = new Answers(session, given, options);
  let gaveUp = false;
  let result = { position: 0, handled: 0, caughtUp: false };
  const onResult = (/** @type {Reader} */ reader) => {
    gaveUp = reader.flag();
    result = { position: reader.number(), handled: reader.number(), caughtUp: reader.flag() };
  };
  if (session.closing.aborted) throw closedError();
  try {
    const answer = (/** @type {Reader} */ question) => answers.to(question);
    await session.call({
      operation: "run",
      request,
      options,
      answer,
      onResult,
      details: () => ({}),
    });
  } catch (error) {
    if (session.closing.aborted && error instanceof ClosedError && !options.untilCaughtUp)
      return result;
    throw gaveUp && answers.failure ? answers.failure.error : error;
  }
  return result;
}
