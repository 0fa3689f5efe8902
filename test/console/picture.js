// Makes docs/console.png anew: node test/console/picture.js
import { fileURLToPath } from "node:url";

import { history } from "./sample.js";
import { launch, Tally } from "./support.js";

const EVENTS = 3000;
const lengthMs = Date.parse(history(EVENTS, 0).at(-1).time);

const tally = new Tally();
const browser = await launch();
try {
  tally.run(["import", "--events"], history(EVENTS, Date.now() - lengthMs - 130_000));
  tally.run(["checkpoint", "reset", "roster", `${EVENTS}`]);
  tally.run(["checkpoint", "reset", "mailer", `${EVENTS - 12}`]);
  const page = await browser.newPage({ viewport: { width: 900, height: 650 } });
  await page.goto(await tally.serve());
  await page.waitForSelector(".plot");
  await page.screenshot({
    path: fileURLToPath(new URL("../../docs/console.png", import.meta.url)),
  });
} finally {
  await browser.close();
  await tally.remove();
}
