// Node's part in test_interop.py. `write` appends the samples. `read` prints each event in the
// command line's JSON, and `values` does so from JavaScript values rather than the stored text.
import { open, RawJson, stringifyJson } from "tally-store";

const exact = ["19.90", "0.12345678901234567890", "1E+400"].map((digits) => new RawJson(digits));
const samples = [
  { type: "Bare" },
  {
    type: "Größe",
    tags: ["z=1", "e\u0301", "\u00e9", "z=1", '"a\\b" 😀'],
    metadata: { by: "web" },
  },
  { type: "Numbers", data: [9007199254740993n, 0.1, ...exact] },
  { type: "Text", data: { b: "\0\n\u2028😀", a: [true, null, {}] } },
  { type: "Null", data: null, metadata: null },
  { type: "Bytes", data: Buffer.from('\x00\xff"1"', "latin1") },
  { type: "NoBytes", data: new Uint8Array() },
];

const [verb, url] = process.argv.slice(-2);
const store = await open(url);
if (verb === "write") {
  await store.append(samples);
} else {
  for await (const { data, ...rest } of store.read(undefined, { raw: verb === "read" })) {
    const payload = Buffer.isBuffer(data) ? { data_base64: data.toString("base64") } : { data };
    console.log(stringifyJson({ ...rest, ...payload }));
  }
}
await store.close();
