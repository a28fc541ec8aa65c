/** Plain JavaScript has no compiler to say that an option is misspelt, and one that is ignored can do harm. */

import type { CommandOptions, OutputOptions, SandboxOptions, Terms } from "./types.js";

export const TERMS = ["mode", "allow", "deny"] satisfies (keyof Terms)[];
export const SANDBOX = [
  ...TERMS,
  "workspace",
  "image",
  "url",
  "token",
  "caFile",
  "session",
  "create",
  "config",
  "ttl",
  "onApproval",
  "consoleToken",
] satisfies (keyof SandboxOptions)[];
export const COMMAND = [
  "cwd",
  "env",
  "timeout",
  "user",
  "terminal",
  "mergeStreams",
  "context",
  "permissions",
  "justification",
  "key",
  "maxOutputTokens",
  "signal",
] satisfies (keyof CommandOptions)[];
export const OUTPUT = ["onOutput", "maxOutputBytes", "signal"] satisfies (keyof OutputOptions)[];

export function checked<T extends object>(options: T, ...names: string[]): T {
  const isObject = typeof options === "object" && options !== null && !Array.isArray(options);
  const unknown = isObject ? Object.keys(options).find((name) => !names.includes(name)) : undefined;
  if (isObject && unknown === undefined) return options;
  const problem = isObject ? `There is no option ${unknown}` : "The options go in one object";
  throw new TypeError(`${problem}. This call takes { ${[...new Set(names)].join(", ")} }.`);
}

export function milliseconds(seconds: number | null | undefined): number | undefined {
  if (seconds === undefined || seconds === null) return undefined;
  if (!Number.isFinite(seconds))
    throw new TypeError(`A time is a number of seconds, and not ${JSON.stringify(seconds)}.`);
  return Math.ceil(seconds * 1000);
}
