import js from "@eslint/js";
import globals from "globals";

export default [
  {
    files: ["visionstruct/server/static/*.js"],
    languageOptions: { globals: globals.browser },
    rules: { ...js.configs.recommended.rules, eqeqeq: "error", "prefer-const": "error" },
  },
];
