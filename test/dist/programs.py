"""A small program for each way in. Each appends an event to the store of its last argument, and
prints what it reads back, or the error."""

NODE = """
import { open } from "tally-store";
open(process.argv.at(-1)).then(async (store) => {
  await store.append({ type: "Packaged" });
  for await (const event of store.read()) console.log(event.type);
  await store.close();
}).catch((error) => console.log(error.message));
"""

PYTHON = """
import ssl, sys, tally  # ssl loads the interpreter's own OpenSSL
try:
    with tally.open(sys.argv[-1]) as store:
        store.append(tally.Event("Packaged"))
        for event in store.read():
            print(event.type)
except tally.Error as error:
    print(error)
"""
