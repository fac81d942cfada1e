// Lets the conformance suite load on Node.js 20. It imports fs.globSync, which came with 22, and
// calls it only in commands that we do not run.

import { register } from "node:module";
import { isMainThread } from "node:worker_threads";

const FS = 'export * from "node:fs"; export { default } from "node:fs"; export let globSync;';

export function resolve(specifier, context, next) {
  const wanted = specifier === "fs" && context.parentURL.includes("/conformance-");
  return next(wanted ? `data:text/javascript,${FS}` : specifier, context);
}

if (isMainThread) register(import.meta.url);
