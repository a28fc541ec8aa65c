import { getSystemErrorName } from "node:util";

export interface Problem {
  code: string;
  message: string;
  errno?: number;
  approvalId?: string;
}

/** A request was not carried out. The message names the cause and the fix. */
export class StockadeError extends Error {
  override name = "StockadeError";
  /** The kind of cause, such as `not_permitted` or `no_session`. Unless it is `unconfirmed`, nothing ran. */
  readonly code: string;
  /** If the kernel has refused something about a file or a port: its name for that, such as `ENOENT`. */
  readonly errno?: string;
  /** With the code `approval_required`. Repeating the call waits for the answer. */
  readonly approvalId?: string;

  constructor(problem: Problem, options?: ErrorOptions) {
    super(problem.message, options);
    this.code = problem.code;
    this.errno = problem.errno ? getSystemErrorName(-problem.errno) : undefined;
    this.approvalId = problem.approvalId;
  }
}

export function hasCode(error: unknown, ...codes: string[]): error is StockadeError {
  return error instanceof StockadeError && codes.includes(error.errno ?? error.code);
}
