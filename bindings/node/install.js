// The package's install script: compiles the addon and the command, and leaves them beside this
// file. It downloads nothing. TALLY_ENGINES, such as "embedded,dynamodb", leaves the others out.
// The tarball of `make dist` has both prebuilt, and no install script.
import { spawnSync } from "node:child_process";
import { mkdtempSync, renameSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const ENGINES = ["embedded", "dynamodb", "sql"];
const ROOT = fileURLToPath(new URL("../..", import.meta.url));

function engineOptions() {
  const wanted = process.env.TALLY_ENGINES?.match(/[^\s,]+/g) ?? ENGINES;
  const unknown = wanted.find((engine) => !ENGINES.includes(engine));
  if (unknown) {
    throw new Error(`TALLY_ENGINES names "${unknown}", but the engines are ${ENGINES.join(", ")}.`);
  }
  return ENGINES.map((name) => `-DTALLY_WITH_${name.toUpperCase()}=${wanted.includes(name)}`);
}

/**
 * @param {string} advice for a failure
 * @param {string[]} options
 */
function cmake(advice, ...options) {
  const { error, status } = spawnSync("cmake", options, { stdio: ["ignore", "ignore", "inherit"] });
  if (error) throw new Error(`cannot run cmake (${error.message}). ${advice}`);
  if (status !== 0) throw new Error(`cmake failed, for the reason above. ${advice}`);
}

/** @param {string} folder */
function build(folder) {
  const headers = createRequire(import.meta.url)("node-api-headers").include_dir;
  const needs =
    "The build needs cmake, make, pkg-config, a C compiler and the development files of some " +
    "libraries, which docs/install.md lists. A release's prebuilt tarball needs none of them.";
  cmake(
    needs,
    `-S${ROOT}`,
    `-B${folder}`,
    `-DTALLY_NODE_HEADERS=${headers}`,
    "-DTALLY_WITH_SERVER=AUTO",
    "-DTALLY_INSTALL=OFF",
    ...engineOptions(),
  );
  const jobs = String(availableParallelism());
  cmake(needs, "--build", folder, "--target", "tally_node", "tally", "--parallel", jobs);
  renameSync(join(folder, "bindings/node/tally.node"), join(ROOT, "bindings/node/tally.node"));
  renameSync(join(folder, "tally"), join(ROOT, "bindings/node/tally"));
}

// To install from git, npm runs this script in a clone that it throws away, and then for real.
const isThrowaway = process.env._PACOTE_NO_PREPARE_ && !ROOT.includes("/node_modules/");
if (!isThrowaway) {
  const folder = mkdtempSync(join(ROOT, "build-"));
  try {
    build(folder);
  } catch (error) {
    console.error(`tally-store: ${error instanceof Error ? error.message : error}`);
    process.exitCode = 1;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
