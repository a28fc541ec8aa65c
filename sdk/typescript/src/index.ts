/** Run commands and touch files in a sandbox of the Linux kernel. */

export { StockadeError } from "./errors.js";
export { type ExecResult, Job } from "./job.js";
export { Sandbox } from "./sandbox.js";
export type * from "./types.js";
