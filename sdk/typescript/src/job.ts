/** Running a command, and a handle on one that goes on. */

import { createHash } from "node:crypto";
import type { IncomingMessage } from "node:http";

import { Backoff, type Client, type Request, parse } from "./client.js";
import { type Problem, StockadeError, hasCode } from "./errors.js";
import { OUTPUT, checked, milliseconds } from "./options.js";
import type { Chunk, Command, CommandOptions, OutputOptions, Result, Stream, Until } from "./types.js";

const MAX_OUTPUT_BYTES = 256 << 20;
const INPUT_PIECE_BYTES = 1 << 20;
const LONGEST_WAIT = 600;

type Event =
  | { type: "started"; jobId: number }
  | { type: "output" | "gap"; stream: Stream; cursor: number; data?: string; length?: number }
  | { type: "result"; result: Result }
  | { type: "error"; error: Problem };

/** A command's result, with its whole output. Asking for a stream that has a part missing throws `output_lost`. */
export interface ExecResult extends Result {
  readonly stdout: string;
  readonly stderr: string;
  readonly stdoutBytes: Buffer;
  readonly stderrBytes: Buffer;
  /** What there is of each stream, whole or not. */
  kept: Record<Stream, Buffer>;
  lostBytes: Record<Stream, number>;
}

function withOutput(result: Result, kept: Record<Stream, Buffer>, lostBytes: Record<Stream, number>): ExecResult {
  const whole = (stream: Stream) => {
    if (!lostBytes[stream]) return kept[stream];
    const message = `${lostBytes[stream]} bytes of ${stream} are past \`maxOutputBytes\`, or were read too late for limits.stored_output. \`kept\` has the rest, and \`onOutput\` gets it all as it comes.`;
    throw new StockadeError({ code: "output_lost", message });
  };
  return {
    ...result,
    kept,
    lostBytes,
    get stdout() {
      return whole("stdout").toString();
    },
    get stderr() {
      return whole("stderr").toString();
    },
    get stdoutBytes() {
      return whole("stdout");
    },
    get stderrBytes() {
      return whole("stderr");
    },
  };
}

/** Ends early if the connection is lost. */
async function* eventsIn(response: IncomingMessage): AsyncGenerator<Event> {
  let rest = "";
  try {
    for await (const piece of response.setEncoding("utf8")) {
      const lines = (piece as string).split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      for (const line of lines) if (line) yield parse<Event>(line);
    }
  } catch {
    // Whoever reads these can tell, since no result has come.
  }
}

/** A job's stream, which goes on where it was after a lost connection. */
export class Following {
  job?: Job;
  result?: Result;
  readonly #client: Client;
  readonly #session: string;
  readonly #request: Request;
  readonly #query: { stdout: number; stderr: number; until: Until; max_output_tokens?: number };

  constructor(client: Client, session: string, request: Request, query: object = {}) {
    [this.#client, this.#session, this.#request] = [client, session, request];
    this.#query = { stdout: 0, stderr: 0, until: "exit", ...query };
  }

  static starting(client: Client, session: string, command: Command, options: CommandOptions, more: object): Following {
    const key = options.key ?? client.newKey();
    const json = {
      [typeof command === "string" ? "cmd" : "argv"]: command,
      workdir: options.cwd,
      env: options.env,
      timeout_ms: milliseconds(options.timeout),
      user: options.user,
      terminal: options.terminal === true ? { rows: 24, columns: 80 } : options.terminal || undefined,
      merge_streams: options.mergeStreams,
      context: options.context,
      permissions: options.permissions,
      justification: options.justification,
      max_output_tokens: options.maxOutputTokens,
      keep_leftovers: true,
      stop_on_disconnect: !key,
      ...more,
    };
    const request: Request = { method: "POST", path: `${session}/jobs`, json, key, signal: options.signal };
    const until = "background" in more ? "now" : "exit";
    return new Following(client, session, request, { until, max_output_tokens: options.maxOutputTokens });
  }

  async *chunks(onStart?: (job: Job) => unknown): AsyncGenerator<Chunk> {
    for (let request = this.#request, backoff = new Backoff(); ; request = await this.#resumption(backoff)) {
      for await (const event of eventsIn(await this.#client.open(request))) {
        backoff = new Backoff();
        if (event.type === "error") throw new StockadeError(event.error);
        if (event.type === "result") this.result = event.result;
        if (event.type === "started" && !this.job) {
          this.job = new Job(this.#client, this.#session, event.jobId);
          await onStart?.(this.job);
        }
        if (event.type === "output" || event.type === "gap") {
          const { stream, cursor, length: lost = 0 } = event;
          const data = Buffer.from(event.data ?? "", "base64");
          this.#query[stream] = cursor + data.length + lost;
          yield { stream, cursor, data, lost };
        }
      }
      if (this.result) return;
    }
  }

  async #resumption(backoff: Backoff): Promise<Request> {
    const { signal, key, method } = this.#request;
    if (await backoff.wait(signal)) {
      if (this.job)
        return { method: "GET", path: `${this.#session}/jobs/${this.job.id}/output`, query: this.#query, signal };
      if (key || method === "GET") return this.#request;
    }
    const doubt = this.job ? `Job ${this.job.id} may still run.` : "The command may have started.";
    throw new StockadeError({ code: "unconfirmed", message: `The connection was lost. ${doubt}` });
  }

  async collect(
    { onOutput, maxOutputBytes = MAX_OUTPUT_BYTES }: OutputOptions,
    onStart?: (job: Job) => unknown,
  ): Promise<ExecResult> {
    const pieces: Record<Stream, Buffer[]> = { stdout: [], stderr: [] };
    const [room, lost] = [
      { stdout: maxOutputBytes, stderr: maxOutputBytes },
      { stdout: 0, stderr: 0 },
    ];
    for await (const chunk of this.chunks(onStart)) {
      await onOutput?.(chunk);
      const piece = chunk.data.subarray(0, room[chunk.stream]);
      if (piece.length) pieces[chunk.stream].push(piece);
      room[chunk.stream] -= piece.length;
      lost[chunk.stream] += chunk.lost + chunk.data.length - piece.length;
    }
    const kept = { stdout: Buffer.concat(pieces.stdout), stderr: Buffer.concat(pieces.stderr) };
    return withOutput(this.result as Result, kept, lost);
  }

  /** Stops the job, if one has started. */
  async abandon(): Promise<void> {
    const request = this.#request;
    if (this.job) {
      if (!this.result) await this.job.stop();
    } else if (request.key && request.wasSent && request.signal?.aborted) {
      // Without a key, closing the connection has seen to it. With one, only a repeat finds the job.
      Object.assign(request, {
        json: { ...request.json, stop_on_disconnect: true },
        signal: AbortSignal.timeout(10_000),
      });
      for await (const _ of this.chunks((job) => job.stop())) break;
    }
  }
}

export async function execute(
  client: Client,
  session: string,
  command: Command,
  options: CommandOptions & OutputOptions & { stdin?: string | Uint8Array },
): Promise<ExecResult> {
  const { stdin } = options;
  const isInline = stdin === undefined || (typeof stdin === "string" && stdin.length < INPUT_PIECE_BYTES);
  const following = Following.starting(client, session, command, options, isInline ? { stdin } : { open_stdin: true });
  let failure: unknown;
  // Beside the reading, since a command may write before it has read all.
  const feed = (job: Job) => {
    if (isInline) return;
    job.write(stdin, { eof: true, key: options.key }).catch((error: unknown) => {
      failure = error;
      return job.stop().catch(() => {});
    });
  };
  try {
    const result = await following.collect(options, feed);
    if (failure) throw failure;
    return result;
  } catch (error) {
    if (hasCode(error, "approval_required") && !following.job) {
      const [none, pending] = [Buffer.alloc(0), { text: error.message, approvalId: error.approvalId }];
      return withOutput(
        { status: "pending_approval", ...pending },
        { stdout: none, stderr: none },
        { stdout: 0, stderr: 0 },
      );
    }
    if (!hasCode(error, "unconfirmed", "unreachable")) await following.abandon().catch(() => {});
    throw error;
  }
}

/** A command that runs by itself. Aborting a wait leaves it running. */
export class Job {
  readonly id: number;
  readonly #client: Client;
  readonly #session: string;
  readonly #path: string;
  #atLastWrite = {};

  constructor(client: Client, session: string, id: number) {
    [this.id, this.#client, this.#session, this.#path] = [id, client, session, `${session}/jobs/${id}`];
  }

  /** How it stands: now, or when it has ended or `wait` seconds have passed. */
  async status(options: { wait?: number; signal?: AbortSignal } = {}): Promise<Result> {
    const { wait = 0, signal } = checked(options, "wait", "signal");
    return wait ? this.#wait(wait, {}, signal) : this.#client.call({ method: "GET", path: this.#path, signal });
  }

  /** Waits for the command's end. The result has all of its output. */
  async wait(options: OutputOptions = {}): Promise<ExecResult> {
    return this.#follow({}, options.signal).collect(checked(options, ...OUTPUT));
  }

  /**
   * Waits until its output matches a regular expression, or a port has a listener. Throws `not_reached` if not.
   * After `write`, only what has come since counts.
   */
  async waitFor(goal: { pattern?: string; port?: number; timeout?: number; signal?: AbortSignal }): Promise<Result> {
    const { pattern, port, timeout = 60, signal } = checked(goal, "pattern", "port", "timeout", "signal");
    if (pattern === undefined && port === undefined)
      throw new TypeError("Give `pattern` or `port`. `wait` waits for the job's end.");
    const result = await this.#wait(timeout, { pattern, port, ...this.#atLastWrite }, signal);
    if (!result.matched) throw new StockadeError({ code: "not_reached", message: result.text });
    return result;
  }

  /** Its output after these offsets: up to `now`, to the command's `exit`, or to the `end` of all that it started. */
  output({
    signal,
    ...query
  }: { until?: Until; stdout?: number; stderr?: number; signal?: AbortSignal } = {}): AsyncGenerator<Chunk> {
    return this.#follow(query, signal).chunks();
  }

  /** Sends it input, and waits while it is far behind. Gives false if it has ended or closed its input. */
  async write(data: string | Uint8Array, { eof = false, key }: { eof?: boolean; key?: string } = {}): Promise<boolean> {
    const bytes = typeof data === "string" ? Buffer.from(data) : data;
    for (let start = 0; start < (bytes.length || 1); start += INPUT_PIECE_BYTES) {
      const end = start + INPUT_PIECE_BYTES;
      const { delivered, stdout, stderr } = await this.#client.call<{ delivered: boolean } & Record<Stream, number>>({
        method: "POST",
        path: `${this.#path}/input`,
        query: { eof: eof && end >= bytes.length },
        body: bytes.subarray(start, end),
        key: key && createHash("sha256").update(`${this.#path} ${key} ${start}`).digest("hex"),
      });
      if (start === 0) this.#atLastWrite = { stdout, stderr };
      if (!delivered) return false;
    }
    return true;
  }

  async resize(rows: number, columns: number): Promise<void> {
    await this.#client.call({ method: "POST", path: `${this.#path}/resize`, json: { rows, columns } });
  }

  /** Ends it, and resolves once all its processes are gone. */
  stop(): Promise<Result> {
    return this.#client.call({ method: "POST", path: `${this.#path}/stop` });
  }

  #follow(query: Request["query"], signal?: AbortSignal): Following {
    return new Following(
      this.#client,
      this.#session,
      { method: "GET", path: `${this.#path}/output`, query, signal },
      query,
    );
  }

  async #wait(seconds: number, goal: object, signal?: AbortSignal): Promise<Result> {
    for (; ; seconds -= LONGEST_WAIT) {
      const json = { ...goal, timeout_ms: milliseconds(Math.min(seconds, LONGEST_WAIT)) };
      const result = await this.#client.call<Result>({ method: "POST", path: `${this.#path}/wait`, json, signal });
      if (seconds <= LONGEST_WAIT || result.matched || result.status !== "running") return result;
    }
  }
}
