// Migrations. addon/sql.c describes the request and the result.
import * as check from "./check.js";
import { reported } from "./report.js";
import { Session } from "./session.js";
import { requireSqlEngine } from "./sql.js";
import { Writer } from "./wire.js";

/**
 * @import * as api from "../types/index.js"
 * @import { Reader } from "./wire.js"
 */

const END = 0;
const APPLIED = 1;

/** @param {Reader} result */
function readLines(result) {
  /** @type {{ applied: string[], problems: string[] }} */
  const lines = { applied: [], problems: [] };
  for (let kind; (kind = result.number()) !== END;) {
    (kind === APPLIED ? lines.applied : lines.problems).push(result.string());
  }
  return lines;
}

/** @type {typeof api.migrate} */
export async function migrate(url, given) {
  requireSqlEngine();
  const options = check.options(given, "directory", "appRole", "iamArn", "baseline", "dryRun");
  const request = new Writer()
    .string(check.location(url), "the database's URL")
    .optionalString(check.location(options.directory), "directory")
    .optionalString(options.appRole, "appRole")
    .optionalString(options.iamArn, "iamArn")
    .optionalString(options.baseline, "baseline")
    .number(check.flag(options.dryRun, "dryRun"));
  const details = (/** @type {Reader} */ result) => {
    const lines = readLines(result);
    return lines.problems.length > 1 ? { ...lines, message: lines.problems.join("\n") } : lines;
  };
  const { result } = await reported(new Session(), "migrate", options, (session) =>
    session.call({ operation: "sqlMigrate", request, options, details }),
  );
  const { applied } = readLines(result);
  return { applied, skipped: result.number(), statements: result.number() };
}
