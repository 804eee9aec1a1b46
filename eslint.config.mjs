import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/vendor/"] },
  {
    files: ["**/static/*.js", "**/templates/*.js"],
    languageOptions: { globals: globals.browser },
    rules: { ...js.configs.recommended.rules, eqeqeq: "error", "prefer-const": "error" },
  },
  {
    // A report joins its scripts into one module, so each uses the others' names.
    files: ["**/templates/*.js"],
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local", varsIgnorePattern: "^watch" }] },
  },
];
