import { readFile, writeFile } from "node:fs/promises";

/**
 * Saves each example of a page whose first line names a file. Its `output` is what the comments
 * after its calls of console.log promise.
 */
export async function saveExamples(page) {
  const text = await readFile(`${process.env.TALLY_SOURCE}/${page}`, "utf8");
  const examples = [];
  for (const [, code, file] of text.matchAll(/```[jt]s\n(\/\/ ([\w.-]+\.m?[jt]s)\n[^]*?)```/g)) {
    await writeFile(file, code);
    const lines = [...code.matchAll(/console\.log\(.*; \/\/ (.*\n)/g)];
    examples.push({ file, output: lines.map(([, line]) => line).join("") });
  }
  return examples;
}
