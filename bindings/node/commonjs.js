// Translates lib/ into cjs/, for Jest and for the versions of Node whose `require` takes no ES
// module. npm runs it before it packs.
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
const { esbuild } = JSON.parse(readFileSync("package.json", "utf8")).devDependencies;

const options = [
  "--format=cjs",
  "--platform=node",
  "--target=node18",
  "--outdir=cjs",
  "--log-level=warning",
  "--define:import.meta.url=__url",
  '--banner:js="use strict"; const __url = require("node:url").pathToFileURL(__filename).href;',
];

rmSync("cjs", { recursive: true, force: true });
// npm takes esbuild from the tools here. In a fresh clone it fetches just that.
const run = ["exec", "--prefix=.", "--yes", "--dry-run=false", "--", `esbuild@${esbuild}`];
execFileSync("npm", [...run, "lib/**/*.js", ...options], { stdio: ["ignore", 2, 2] });
cpSync("types", "cjs", { recursive: true });
writeFileSync("cjs/package.json", '{ "type": "commonjs" }\n');
// Git ignores the folder, and npm, which would follow git, does not.
writeFileSync("cjs/.gitignore", "*\n");
writeFileSync("cjs/.npmignore", ".gitignore\n");
