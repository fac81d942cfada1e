// For the console's script and style sheets. `make lint` sets NODE_PATH.

const css = require("@eslint/css").default;
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { files: ["**/*.js"], ...js.configs.recommended, languageOptions: { globals: globals.browser } },
  {
    files: ["**/*.css"],
    ...css.configs.recommended,
    language: "css/css",
    rules: {
      ...css.configs.recommended.rules,
      // One sheet uses the other's variables.
      "css/no-invalid-properties": ["error", { allowUnknownVariables: true }],
      // A browser that lacks these two loses nothing that matters.
      "css/use-baseline": [
        "error",
        { available: 2024, allowProperties: ["overflow-clip-margin", "resize"] },
      ],
    },
  },
];
