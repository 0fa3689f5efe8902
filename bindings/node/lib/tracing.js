// OpenTelemetry spans. Its API keeps the application's provider and context in a global, which all
// copies of version 1 share. Looking there needs no import, so it also works in a bundle, with a
// Lambda layer's copy, and when the API is not installed.

/**
 * @import { ContextManager, TracerProvider } from "@opentelemetry/api"
 * @import { Report } from "../types/index.js"
 *
 * @typedef {object} Span
 * @property {<T>(work: () => T) => T} enclose makes it the parent of the spans that `work` starts
 * @property {(report: Report) => void} end
 */

const API = Symbol.for("opentelemetry.js.api.1");
const SPAN_IN_CONTEXT = Symbol.for("OpenTelemetry Context Key SPAN");
const KIND_CLIENT = 2;
const STATUS_ERROR = 2;

/** @returns {{ trace?: TracerProvider, context?: ContextManager } | undefined} */
const registered = () => Reflect.get(globalThis, API);

export const isTracing = () => registered()?.trace !== undefined;

/**
 * A span holds names and numbers only. An error's message may quote data or tags, so it is left out.
 * @param {string} operation
 * @param {string} version
 * @returns {Span | undefined}
 */
export function startSpan(operation, version) {
  const { trace, context } = registered() ?? {};
  const span = trace?.getTracer("tally-store", version).startSpan(`tally.${operation}`, {
    kind: KIND_CLIENT,
    attributes: { "db.system.name": "tally", "db.operation.name": operation },
  });
  if (!span) return undefined;
  return {
    enclose: (work) =>
      context ? context.with(context.active().setValue(SPAN_IN_CONTEXT, span), work) : work(),
    end(report) {
      span.setAttributes({
        "tally.attempts": report.attempts,
        "tally.requests": report.cost.requests,
        "tally.read_units": report.cost.readUnits,
        "tally.write_units": report.cost.writeUnits,
      });
      if ("error" in report) {
        const { error } = report;
        const isError = Object.prototype.toString.call(error) === "[object Error]";
        span.setAttribute("error.type", isError ? String(Object(error).name) : "_OTHER");
        span.setStatus({ code: STATUS_ERROR });
      }
      span.end();
    },
  };
}
