// Every pattern and scheme can be told from the others, at the lengths that the quick tests leave out.

import { test } from "node:test";
import { openPage } from "../browser.js";
import { tellChoicesApart } from "../likeness.js";
import { optionsOf } from "../page.js";

test("the pictures at every length", async (context) => {
  const page = await openPage(context);
  for (const tokens of (await optionsOf(page, "tokens")).slice(1)) await tellChoicesApart(context, page, Number(tokens));
});
