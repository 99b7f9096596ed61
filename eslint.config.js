import js from "@eslint/js";

export default [
  { ignores: ["**/target", "bindings/js/wasm", "demos/web-demo/site/pkg"] },
  js.configs.recommended,
  // The type check finds unknown names, and knows the globals of the browser and of Node.js.
  { rules: { "no-undef": "off" } },
];
