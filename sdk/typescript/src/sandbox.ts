import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createReadStream, createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { type AddressInfo, type Socket, createServer } from "node:net";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

import type { Request } from "./client.js";
import { hasCode } from "./errors.js";
import { type ExecResult, Following, Job, execute } from "./job.js";
import { COMMAND, OUTPUT, SANDBOX, TERMS, checked } from "./options.js";
import { Session } from "./session.js";
import type {
  Change,
  Command,
  CommandOptions,
  Entry,
  FileOptions,
  Forward,
  MergeResult,
  OutputOptions,
  Result,
  SandboxOptions,
  SessionInfo,
  Terms,
} from "./types.js";

const PIECE_BYTES = 256 << 10;

/**
 * One session. `new Sandbox()` opens it at its first call, and `Sandbox.create()` at once.
 *
 * Closing it drops a session that it has made, with its jobs and its forks, and leaves one that it was given by name.
 * That is done when the program ends at the latest. Paths are as the session's commands would name them.
 */
export class Sandbox {
  readonly #options: SandboxOptions;
  #opening?: Promise<Session>;
  #opened?: Session;

  constructor(options: SandboxOptions = {}) {
    this.#options = checked(options, ...SANDBOX);
  }

  static async create(options: SandboxOptions = {}): Promise<Sandbox> {
    const sandbox = new Sandbox(options);
    await sandbox.#open();
    return sandbox;
  }

  /** Its name, which `stockade --session` takes. */
  get session(): string {
    return this.#session.info.name;
  }

  /** Where commands start, and what a relative path is taken from. */
  get workdir(): string {
    return this.#session.info.workdir;
  }

  /** What the server says of the session now. */
  info(): Promise<SessionInfo> {
    return this.#call("GET", "");
  }

  async close(): Promise<void> {
    await (await this.#opening?.catch(() => undefined))?.close();
  }

  /** Closes it, and drops the session even if it has a name, or work that was not merged. */
  async drop(): Promise<void> {
    await (await this.#open()).close(true);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Runs a command and waits for it. One that fails, times out or waits for approval is still a result. */
  async exec(
    command: Command,
    options: CommandOptions & OutputOptions & { stdin?: string | Uint8Array } = {},
  ): Promise<ExecResult> {
    const { client, path } = await this.#open();
    return execute(client, path, command, checked(options, ...COMMAND, ...OUTPUT, "stdin"));
  }

  /** Starts a command, such as a server, and resolves at once. Its input stays open, unless `openStdin` is false. */
  async spawn(command: Command, options: CommandOptions & { openStdin?: boolean } = {}): Promise<Job> {
    const { client, path } = await this.#open();
    const more = { background: true, open_stdin: checked(options, ...COMMAND, "openStdin").openStdin ?? true };
    const following = Following.starting(client, path, command, options, more);
    await following.collect({}).catch(async (error: unknown) => {
      if (options.signal?.aborted) await following.abandon().catch(() => {});
      throw error;
    });
    const job = following.job as Job;
    options.signal?.addEventListener("abort", () => void job.stop().catch(() => {}), { once: true });
    return job;
  }

  /** A handle on a job that was started earlier, by anyone. */
  job(id: number): Job {
    return new Job(this.#session.client, this.#session.path, id);
  }

  /** Calls one of the tools for models, such as `read_file`, with arguments as a model wrote them. */
  call(tool: string, json: object = {}, { signal }: { signal?: AbortSignal } = {}): Promise<Result> {
    return this.#call("POST", `/tools/${encodeURIComponent(tool)}`, { json, signal });
  }

  async readBytes(path: string, options: FileOptions = {}): Promise<Buffer> {
    return buffer(await this.readStream(path, options));
  }

  async readText(path: string, options: FileOptions = {}): Promise<string> {
    return (await this.readBytes(path, options)).toString();
  }

  /** The stream fails if it is cut off. */
  readStream(path: string, options: FileOptions = {}): Promise<Readable> {
    return this.#get("/file", about(path, options));
  }

  /** Copies a file of any size to this machine. `local` is replaced only once all has come. */
  async download(path: string, local: string, options: FileOptions = {}): Promise<void> {
    const draft = `${local}.${randomUUID().slice(0, 8)}.part`;
    try {
      await pipeline(await this.readStream(path, options), createWriteStream(draft, { flags: "wx" }));
      await rename(draft, local);
    } finally {
      await rm(draft, { force: true });
    }
  }

  /** Makes or replaces a file, and any missing folders. `data` may also be a stream. */
  writeBytes(path: string, data: Uint8Array | AsyncIterable<Uint8Array>, options: FileOptions = {}): Promise<Result> {
    return this.#call("PUT", "/file", { ...about(path, options), body: data });
  }

  writeText(path: string, text: string, options: FileOptions = {}): Promise<Result> {
    return this.writeBytes(path, Buffer.from(text), options);
  }

  /** Copies a file of any size from this machine. */
  upload(local: string, path: string, options: FileOptions = {}): Promise<Result> {
    const body = () => createReadStream(local, { highWaterMark: PIECE_BYTES });
    return this.#call("PUT", "/file", { ...about(path, options), body });
  }

  stat(path: string, options: FileOptions = {}): Promise<Entry> {
    return this.#call("GET", "/stat", about(path, options));
  }

  /** Where a path leads, with links followed. Names that do not exist stay as they are. */
  async realPath(path: string): Promise<string> {
    return (await this.#call<{ path: string }>("GET", "/real-path", { query: { path } })).path;
  }

  exists(path: string): Promise<boolean> {
    return this.stat(path).then(Boolean, (error: unknown) =>
      hasCode(error, "ENOENT", "ENOTDIR") ? false : Promise.reject(error),
    );
  }

  async listDir(path = ".", options: FileOptions = {}): Promise<Entry[]> {
    return (await this.#call<{ entries: Entry[] }>("GET", "/folder", about(path, options))).entries;
  }

  /** Makes a folder and any above it, unless it exists. */
  makeDir(path: string, options: FileOptions = {}): Promise<Result> {
    return this.#call("PUT", "/folder", about(path, options));
  }

  async remove(path: string, options: FileOptions & { recursive?: boolean } = {}): Promise<Result> {
    const { recursive, user, signal } = checked(options, "recursive", "user", "signal");
    return this.#call("DELETE", "/file", { query: { path, recursive, user }, signal });
  }

  /** `to` is the new path itself. A file there is replaced. */
  async move(from: string, to: string, options: FileOptions = {}): Promise<Result> {
    const { user, signal } = checked(options, "user", "signal");
    return this.#call("POST", "/move", { json: { from, to, user }, signal });
  }

  /** A sandbox with a private copy of these files. Without a name, it is dropped when either is closed. */
  async fork(options: Terms & { name?: string } = {}): Promise<Sandbox> {
    const { name, ...terms } = checked(options, "name", ...TERMS);
    const fork = new Sandbox();
    fork.#opened = await (fork.#opening = (await this.#open()).fork(name, terms));
    return fork;
  }

  /** Brings a fork's changes here, wholly or not at all. A conflict is a result, with the status `failed`. */
  async merge(
    fork: Sandbox | string,
    options: { check?: boolean; prefer?: "fork" | "target" } = {},
  ): Promise<MergeResult> {
    const json = { fork: typeof fork === "string" ? fork : fork.session, ...checked(options, "check", "prefer") };
    return this.#call("POST", "/merge", { json });
  }

  /** What the session has changed in the workspace, oldest first. */
  async changes(): Promise<Change[]> {
    for (const all: Change[] = []; ;) {
      const page = await this.#call<{ history: Change[]; hasMore: boolean }>("GET", "/changes", {
        query: { before: all[0]?.changeId },
      });
      all.unshift(...page.history);
      if (!page.hasMore) return all;
    }
  }

  /** A patch of one change, of all after one, or of the whole session. */
  async diff(options: { changeId?: number; since?: number } = {}): Promise<Buffer> {
    const { changeId, since } = checked(options, "changeId", "since");
    return buffer(await this.#get("/diff", { query: { change_id: changeId, since } }));
  }

  /** Takes back the latest change, this one, or all after `to`. With `to: 0` that is all. */
  async undo(options: { changeId?: number; to?: number } = {}): Promise<Result> {
    const { changeId, to } = checked(options, "changeId", "to");
    return this.#call("POST", "/undo", { json: { change_id: changeId, to } });
  }

  /** A connection to a port of the session's own loopback. */
  async connect(port: number): Promise<Socket> {
    const { client, path } = await this.#open();
    return (await client.open({ method: "GET", path: `${path}/ports/${port}`, isTunnel: true })).socket;
  }

  /** Makes that port reachable on this machine's loopback, for a client that takes a URL. */
  async forward(port: number, options: { localPort?: number } = {}): Promise<Forward> {
    const { localPort = 0 } = checked(options, "localPort");
    const session = await this.#open();
    const server = createServer({ allowHalfOpen: true }, (local) => {
      // Its client is told by the end of its connection.
      local.on("error", () => {});
      this.connect(port)
        .then((remote) => Promise.all([pipeline(local, remote), pipeline(remote, local)]))
        .catch(() => local.destroy());
    });
    await once(server.listen(localPort, "127.0.0.1").unref(), "listening");
    const { port: own } = server.address() as AddressInfo;
    const forward = { port: own, url: `http://127.0.0.1:${own}`, close: () => void server.close() };
    session.dependants.add(forward);
    return forward;
  }

  get #session(): Session {
    if (!this.#opened)
      throw new TypeError("The sandbox has no session yet. Use `await Sandbox.create()`, or make a call first.");
    return this.#opened;
  }

  async #open(): Promise<Session> {
    return (this.#opened = await (this.#opening ??= Session.open(this.#options)));
  }

  async #call<T>(method: Request["method"], path: string, rest?: Partial<Request>): Promise<T> {
    return (await this.#open()).call(method, path, rest);
  }

  async #get(path: string, rest: Partial<Request>): Promise<Readable> {
    const session = await this.#open();
    return session.client.open({ method: "GET", path: session.path + path, ...rest });
  }
}

function about(path: string, options: FileOptions): Partial<Request> {
  const { user, signal } = checked(options, "user", "signal");
  return { query: { path, user }, signal };
}
