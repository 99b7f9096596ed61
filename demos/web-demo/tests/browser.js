// Serves the demo for the tests of one file.

import { join } from "node:path";
import { ROOT, useSite } from "../../../tests/browser/browser.js";

export { TARGET } from "../../../tests/browser/browser.js";
export const openPage = useSite([join(ROOT, "demos/web-demo/serve"), "0"]);
