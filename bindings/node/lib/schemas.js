// Standard Schemas for events' data.
//
// 1. An event is stored as it was given, and its schema's output is what a read gives. So a schema
//    that transforms runs once on any value, and a new one upgrades all old events.
// 2. A write validates what a read will see: the encoded event, decoded again. So nothing is stored
//    that its own schema would refuse to read, such as a Date that has become a string.
import * as check from "./check.js";
import { SchemaError } from "./errors.js";

/**
 * @import * as api from "../types/index.js"
 * @typedef {api.Schema["~standard"]} Standard
 */

const ISSUES_SHOWN = 5;

/**
 * @param {[string, unknown]} entry
 * @returns {[string, Standard | null]}
 */
function standardOf([type, schema]) {
  const standard = schema === null ? null : Object(schema)["~standard"];
  if (schema !== null && (standard?.version !== 1 || typeof standard.validate !== "function")) {
    throw check.refuse(
      `the schema of ${JSON.stringify(type)}`,
      "a Standard Schema or null",
      schema,
    );
  }
  return [type, standard];
}

/** @param {api.SchemaIssue} issue */
function describe({ path = [], message }) {
  const keys = Array.from(path, (step) => String(typeof step === "object" ? step.key : step));
  return `${["data", ...keys].join(".")}: ${message}`;
}

/**
 * @param {string} event
 * @param {readonly api.SchemaIssue[]} issues
 */
function misfit(event, issues) {
  const shown = issues.slice(0, ISSUES_SHOWN).map(describe).join("; ");
  return Object.assign(new SchemaError(`${event} does not fit its schema: ${shown}`), { issues });
}

export class Schemas {
  #byType;

  /** @param {unknown} [given] without it, every event passes as it is */
  constructor(given) {
    if (given === undefined) return;
    this.#byType = new Map(Object.entries(check.fields(given, "schemas")).map(standardOf));
  }

  get areGiven() {
    return this.#byType !== undefined;
  }

  /** @param {Iterable<api.AnyEvent>} events */
  async validate(events) {
    let number = 0;
    for (const { type, data } of events) {
      const name = `event ${++number} (${JSON.stringify(type)})`;
      const standard = this.#byType?.get(type);
      if (standard === undefined) {
        throw new SchemaError(`${name} has a type that is not among the store's schemas`);
      }
      const result = await standard?.validate(data);
      if (result?.issues) throw misfit(name, result.issues);
    }
  }

  /**
   * Upgrades an event that was read. One of another type may be from a newer program, and passes.
   * @param {api.StoredEvent} event
   * @returns {api.StoredEvent | Promise<api.StoredEvent>}
   */
  read(event) {
    const standard = this.#byType?.get(event.type);
    return standard ? upgrade(event, standard) : event;
  }
}

/**
 * @param {api.StoredEvent} event
 * @param {Standard} standard
 */
async function upgrade(event, standard) {
  const { type, position, erased } = event;
  let result;
  try {
    result = await standard.validate(event.data);
  } catch (error) {
    if (!erased) throw error;
    return event;
  }
  if (!result.issues) {
    if (result.value !== undefined || "data" in event) event.data = result.value;
  } else if (!erased) {
    const name = `the event at position ${position} (${JSON.stringify(type)})`;
    throw Object.assign(misfit(name, result.issues), { position });
  }
  return event;
}
