// One error for each status of the library. types/index.d.ts says what each means.
import { brand } from "./brand.js";

export class TallyError extends Error {
  /** @type {import("../types/index.js").Status} */
  status = "io";

  /**
   * @param {string} [message]
   * @param {ErrorOptions} [options]
   */
  constructor(message, options) {
    super(message, options);
    Object.defineProperty(this, "name", { value: new.target.name, writable: true });
  }
}

/** @param {import("../types/index.js").Status} status */
const errorWith = (status) =>
  class extends TallyError {
    /** @override */
    status = status;
  };

export class ConflictError extends errorWith("conflict") {
  commandIndex = 0;
  position = 0;
}
export class InvalidError extends errorWith("invalid") {}
export class BusyError extends errorWith("busy") {}
export class OutcomeUnknownError extends errorWith("outcome_unknown") {}
export class DamagedError extends errorWith("damaged") {
  /** @type {string[]} */
  problems = [];
}
export class IOError extends errorWith("io") {}
export class NoMemoryError extends errorWith("no_memory") {}
export class OverflowError extends errorWith("overflow") {}
export class NotReadyError extends errorWith("not_ready") {}
export class UnsupportedError extends errorWith("unsupported") {}
export class AbortError extends errorWith("cancelled") {
  code = "ABORT_ERR";
}
export class DeclinedError extends errorWith("declined") {}
export class ClosedError extends InvalidError {}
export class SchemaError extends InvalidError {
  /** @type {readonly import("../types/index.js").SchemaIssue[]} */
  issues = [];
}

const classes = {
  TallyError,
  ConflictError,
  InvalidError,
  BusyError,
  OutcomeUnknownError,
  DamagedError,
  IOError,
  NoMemoryError,
  OverflowError,
  NotReadyError,
  UnsupportedError,
  AbortError,
  DeclinedError,
  ClosedError,
  SchemaError,
};
for (const [name, kind] of Object.entries(classes)) brand(kind, name);
