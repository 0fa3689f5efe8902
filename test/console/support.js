// A browser, and servers on loopback for it to look at.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("../..", import.meta.url));
const { chromium } = createRequire(join(root, "bindings/node/package.json"))("playwright-core");

export const build = process.env.TALLY_BUILD ?? join(root, "build");

export const browserPath = [
  process.env.TALLY_CHROMIUM ?? "",
  ...["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    process.env.PATH.split(delimiter).map((folder) => join(folder, name)),
  ),
  "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
].find(existsSync);

/** It can reach nothing but this machine. */
export const launch = () =>
  chromium.launch({
    executablePath: browserPath,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });

/** The command, on a store of its own. */
export class Tally {
  folder = mkdtempSync(join(tmpdir(), "tally-console-"));
  #started = [];

  constructor(url = join(this.folder, "tally.db")) {
    const PATH = build + delimiter + process.env.PATH;
    const env = { ...process.env, PATH, TALLY_STORE: url, TALLY_TOKEN: undefined };
    this.options = { cwd: this.folder, env, encoding: "utf8", stdio: "pipe" };
    this.run(["init"]);
  }

  /** `lines` are JSON, as text or as values. */
  run(words, lines = []) {
    const input = lines.map((one) => `${typeof one === "string" ? one : JSON.stringify(one)}\n`);
    return execFileSync("tally", words, { ...this.options, input: input.join("") });
  }

  start(words) {
    const child = spawn("tally", words, { ...this.options, stdio: ["ignore", "pipe", "inherit"] });
    this.#started.push([child, once(child, "exit")]);
    return child;
  }

  /** Gives the server's URL. */
  async serve(options = [], address = "127.0.0.1:0") {
    const { stdout } = this.start(["serve", "--listen", address, ...options]);
    for await (const line of createInterface({ input: stdout })) return JSON.parse(line).url;
    throw new Error("the server has not started");
  }

  /** Leaves a checkpoint with a failure on the first event of the type. */
  failRunner(name, type) {
    const runner = ["read", "--follow", "--checkpoint", name, "--type", type];
    try {
      this.run([...runner, "--max-attempts", "1", "--exec", "false"]);
    } catch (error) {
      if (error.status !== 1) throw error;
    }
  }

  async stop() {
    for (const [child, exit] of this.#started.splice(0)) {
      child.kill("SIGKILL");
      await exit;
    }
  }

  async remove() {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }
}
