import { readFileSync } from "node:fs";

/** Runs the example of docs/read-models.md that imports `module`, with these for its set-up. */
export async function runExample(module, variables) {
  const page = readFileSync(`${process.env.TALLY_SOURCE}/docs/read-models.md`, "utf8");
  const [, code] = page.match(new RegExp(`from "${module}";[^]*?(await store.run[^]*?)\`\`\``));
  const scope = { ...(await import("tally-store")), ...(await import(module)), ...variables };
  const AsyncFunction = runExample.constructor;
  await new AsyncFunction(...Object.keys(scope), code)(...Object.values(scope));
}

export const DEPOSITS = [2, 3].map((amount) => ({
  type: "Deposited",
  data: { wallet: "ada", amount },
}));
