export { createEngine } from "./engine.js";
export { AttentionError } from "./errors.js";
export { reference, visiblePairs } from "./host.js";
