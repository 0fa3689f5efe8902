import { open } from "tally-store";

const store = await open(process.env.TALLY_STORE);
const receipt = await store.append({ type: "Started", tags: ["runtime=node"], data: {} });
if (!(receipt.last > 0)) throw new Error("nothing was appended");
