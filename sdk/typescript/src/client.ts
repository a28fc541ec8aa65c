/** Requests to the sandbox API: repeats where they are safe, and approvals. */

import { randomUUID } from "node:crypto";
import type { ClientRequest, IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

import { StockadeError, hasCode } from "./errors.js";
import type { Server } from "./servers.js";
import type { Approval, SandboxOptions } from "./types.js";

// For how long a server that has answered before is tried again.
const PATIENCE_MS = 30_000;

export interface Request {
  method: "GET" | "POST" | "PUT" | "DELETE";
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  json?: object;
  /** A function gives it afresh for each try. */
  body?: Uint8Array | AsyncIterable<Uint8Array> | (() => AsyncIterable<Uint8Array>);
  key?: string;
  signal?: AbortSignal;
  isForPerson?: boolean;
  isTunnel?: boolean;
  wasSent?: boolean;
}

export class Backoff {
  readonly #deadline = Date.now() + PATIENCE_MS;
  #pause = 5;

  /** Returns whether it is worth another try. */
  async wait(signal?: AbortSignal): Promise<boolean> {
    await setTimeout((this.#pause = Math.min(this.#pause * 2, 1000)), undefined, { signal }).catch(() => {});
    signal?.throwIfAborted();
    return Date.now() < this.#deadline;
  }
}

/** The caller's own body has failed, which is no fault of the connection. */
class SourceFailed extends Error {}

/** With the names in camel case. */
export function parse<T>(json: string): T {
  const camel = (name: string) => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  return JSON.parse(json, (_, value: unknown) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).map(([name, each]) => [camel(name), each]))
      : value,
  );
}

export class Client {
  readonly server: Server;
  readonly #onApproval: SandboxOptions["onApproval"];
  #hasAnswered: boolean;

  constructor(server: Server, onApproval: SandboxOptions["onApproval"]) {
    [this.server, this.#onApproval, this.#hasAnswered] = [server, onApproval, server.isLocal];
  }

  /** Makes a request safe to repeat. That costs a sync, and only a network loses connections. */
  newKey(): string | undefined {
    return this.server.isLocal ? undefined : randomUUID();
  }

  async call<T>(request: Request): Promise<T> {
    if (request.method !== "GET") request.key ??= this.newKey();
    for (const backoff = new Backoff(); ;) {
      const response = await this.open(request);
      try {
        return parse(await text(response));
      } catch (error) {
        await this.#prepareRepeat(request, error, backoff);
      }
    }
  }

  /** Gives a response that is a success. A tunnel's socket is the port's. */
  async open(request: Request): Promise<IncomingMessage> {
    for (const backoff = new Backoff(); ;) {
      let problem: StockadeError;
      try {
        const response = await this.#exchange(request);
        if (response.statusCode === (request.isTunnel ? 101 : 200)) return response;
        problem = problemIn(response.statusCode, await text(response));
      } catch (error) {
        await this.#prepareRepeat(request, error, backoff);
        continue;
      }
      if (!((await this.#mayClear(problem, backoff, request.signal)) && canResend(request))) throw problem;
    }
  }

  async #exchange(request: Request): Promise<IncomingMessage> {
    const { url, token, consoleToken } = await this.server.address();
    const given = Object.entries(request.query ?? {}).filter(([, value]) => value !== undefined);
    const query = given.length
      ? `?${new URLSearchParams(given.map(([name, value]): [string, string] => [name, `${value}`]))}`
      : "";
    const headers = {
      authorization: `Bearer ${request.isForPerson ? consoleToken : token}`,
      ...(request.key && { "idempotency-key": request.key }),
      ...(request.json && { "content-type": "application/json" }),
      ...(request.isTunnel && { connection: "upgrade", upgrade: "tcp" }),
    };
    const sent = this.server.request(url, request.path + query, {
      method: request.method,
      headers,
      signal: request.signal,
    });
    return new Promise((resolve, reject) => {
      sent.on("error", reject).on("socket", (socket) => {
        if (sent.reusedSocket) request.wasSent = true;
        else socket.once(url.startsWith("https:") ? "secureConnect" : "connect", () => (request.wasSent = true));
        // A call can be silent for long, so only the kernel can tell that the server's machine has gone.
        socket.setKeepAlive(true, 5000);
      });
      sent.on("response", (response) => {
        this.#hasAnswered = true;
        // It has been refused, so the rest of its body is of no use.
        if (!sent.writableEnded) response.on("end", () => sent.destroy());
        resolve(response);
      });
      sent.on("upgrade", (response: IncomingMessage, socket: Socket, first: Buffer) => {
        socket.setTimeout(0).unshift(first);
        socket.allowHalfOpen = true;
        resolve(response);
      });
      sendBody(request, sent);
    });
  }

  async #prepareRepeat(request: Request, error: unknown, backoff: Backoff): Promise<void> {
    request.signal?.throwIfAborted();
    if (error instanceof SourceFailed) throw error.cause;
    if (error instanceof StockadeError || error instanceof TypeError) throw error;
    const isSafe = !request.wasSent || request.method === "GET" || request.key !== undefined;
    if (isSafe && this.#hasAnswered && canResend(request) && (await backoff.wait(request.signal))) return;
    const problem =
      request.wasSent && this.#hasAnswered
        ? { code: "unconfirmed", message: `The connection was lost (${error}). The request may have taken effect.` }
        : {
            code: "unreachable",
            message: `Cannot reach the server (${error}). Check \`url\`, that \`stockade serve\` runs there, and for TLS \`caFile\`.`,
          };
    throw new StockadeError(problem, { cause: error });
  }

  /** Does what may let a request through that was refused. */
  async #mayClear(problem: StockadeError, backoff: Backoff, signal?: AbortSignal): Promise<boolean> {
    if (!problem.approvalId || !this.#onApproval) return problem.code === "too_many_requests" && backoff.wait(signal);
    const request = { path: `/approvals/${problem.approvalId}`, isForPerson: true, signal };
    const approval = await this.call<Approval>({ ...request, method: "GET" }).catch((error: unknown) => {
      if (!hasCode(error, "not_found")) throw error;
    });
    // Someone else has answered already.
    if (!approval) return true;
    const approve = await this.#onApproval(approval);
    if (approve !== undefined) await this.call({ ...request, method: "POST", json: { approve } });
    return approve !== undefined;
  }
}

function canResend({ body }: Request): boolean {
  return body === undefined || body instanceof Uint8Array || typeof body === "function";
}

function sendBody({ json, body }: Request, sent: ClientRequest): void {
  if (json || body === undefined || body instanceof Uint8Array)
    return void sent.end(json ? JSON.stringify(json) : body);
  const source = Readable.from(typeof body === "function" ? body() : body, { objectMode: false });
  source.on("error", (cause) => sent.destroy(new SourceFailed("", { cause }))).pipe(sent);
  sent.on("close", () => source.destroy());
}

function problemIn(status: number | undefined, body: string): StockadeError {
  try {
    return new StockadeError(parse<{ error: StockadeError & { errno?: number } }>(body).error);
  } catch {
    // It is a proxy's, or that of a server with no room for the connection.
    const code = status === 503 ? "too_many_requests" : "unconfirmed";
    return new StockadeError({ code, message: `${status}: ${body.slice(0, 500)}` });
  }
}
