/** Where requests go: to a server that is there, or to one that is started for this program. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { StockadeError } from "./errors.js";
import type { SandboxOptions } from "./types.js";

// A program may have hundreds of sandboxes, each with a server and a command.
const LOCAL_FLAGS = ["--private", "--allow-image=*", "--max-jobs=2048", "--max-connections=2048"];
// The server closes an idle connection after 30 seconds.
const POOL = { keepAlive: true, keepAliveMsecs: 5000, timeout: 20_000, maxFreeSockets: 16 };

export interface Address {
  url: string;
  token: string;
  consoleToken?: string;
}

export abstract class Server {
  abstract readonly isLocal: boolean;
  protected agent: http.Agent = new http.Agent(POOL);
  #users = 0;

  abstract address(): Promise<Address>;

  /** Adds a user, who must release it. */
  share(): this {
    this.#users += 1;
    return this;
  }

  async release(): Promise<void> {
    if (--this.#users === 0) await this.end();
  }

  request(url: string, path: string, options: http.RequestOptions): http.ClientRequest {
    const shared = { ...options, agent: this.agent };
    if (url.startsWith("unix:")) return http.request({ ...shared, socketPath: url.slice(5), path: `/v1${path}` });
    const whole = `${url.replace(/(\/v1|\/mcp)?\/*$/, "")}/v1${path}`;
    return (url.startsWith("https:") ? https : http).request(whole, shared);
  }

  protected async end(): Promise<void> {
    this.agent.destroy();
  }
}

class RemoteServer extends Server {
  readonly isLocal = false;
  readonly #address: Address;

  constructor(address: Address, caFile?: string) {
    super();
    if (!/^(https?:\/\/|unix:)./.test(address.url)) {
      throw new TypeError(`${address.url} is no server's URL. Give http://HOST:PORT, https://… or unix:PATH.`);
    }
    if (address.url.startsWith("https:")) this.agent = new https.Agent({ ...POOL, ca: caFile && readFileSync(caFile) });
    this.#address = address;
  }

  async address(): Promise<Address> {
    return this.#address;
  }
}

/** All of a process's sandboxes with the same flags and environment share one, which ends with the last. */
class LocalServer extends Server {
  static readonly #all = new Map<string, LocalServer>();
  readonly isLocal = true;
  readonly #flags: string[];
  readonly #identity: string;
  readonly #surroundings = { cwd: process.cwd(), env: { ...process.env } };
  #child?: ChildProcessWithoutNullStreams;
  #started?: Promise<Address>;
  #hasEnded = false;

  private constructor(flags: string[], identity: string) {
    super();
    [this.#flags, this.#identity] = [flags, identity];
  }

  static for(flags: string[]): LocalServer {
    const identity = JSON.stringify([process.cwd(), flags, process.env]);
    const server = LocalServer.#all.get(identity) ?? new LocalServer(flags, identity);
    LocalServer.#all.set(identity, server);
    return server;
  }

  /** Sessions and jobs outlast a server that has been killed, so another is started. */
  async address(): Promise<Address> {
    if (this.#hasEnded) throw new StockadeError({ code: "no_session", message: "The sandbox has been closed." });
    return (this.#started ??= this.#start());
  }

  async #start(): Promise<Address> {
    // In a session of its own, Ctrl-C does not end it before it has cleared up.
    const options = { ...this.#surroundings, detached: true };
    const child = (this.#child = spawn(findBinary(), ["serve", "--json", ...LOCAL_FLAGS, ...this.#flags], options));
    let warnings = "";
    child.stderr.on("data", (data: Buffer) => (warnings += data.toString()));
    child.on("error", (error) => (warnings += `${error.message}. Install the package, or set STOCKADE_BINARY.`));
    const ended = new Promise<string[]>((resolve) => child.on("close", () => resolve(["{}"])));
    void ended.then(() => (this.#started = this.#child = undefined));
    const [line] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
    const { url, token, console_token: consoleToken, error } = JSON.parse(line);
    if (!url) throw new StockadeError(error ?? { code: "invalid_config", message: warnings.trim() });
    process.stderr.write(warnings);
    // It ends with this program, when its input closes.
    for (const handle of [child, ...(child.stdio as unknown as Socket[])]) handle.unref();
    return { url, token, consoleToken };
  }

  protected override async end(): Promise<void> {
    this.#hasEnded = true;
    LocalServer.#all.delete(this.#identity);
    await super.end();
    const child = this.#child;
    if (child?.exitCode !== null || child.signalCode !== null || !child.pid) return;
    child.ref();
    child.kill();
    await once(child, "exit");
  }
}

function findBinary(): string {
  const own = fileURLToPath(new URL("../bin/stockade", import.meta.url));
  return process.env.STOCKADE_BINARY || (existsSync(own) ? own : "stockade");
}

export function serverFor(options: SandboxOptions): Server {
  const { url, workspace, config, mode, consoleToken, caFile } = options;
  if (url === undefined) {
    if (options.token || consoleToken || caFile)
      throw new TypeError("A token or `caFile` is for a server. Give its `url` too.");
    const given = Object.entries({ workspace, config, mode }).filter(([, value]) => value !== undefined);
    const flags = [...given, ...(options.allow ?? []).map((permission) => ["allow", permission])];
    const words = flags.map(([flag, value]) => `--${flag}=${value}`);
    return LocalServer.for(workspace === undefined && options.image ? [...words, "--no-workspace"] : words).share();
  }
  const token = (options.token || process.env.STOCKADE_TOKEN || "").trim();
  if (workspace || config)
    throw new TypeError("A server has its own workspace and configuration. With a `url`, leave those out.");
  if (!token)
    throw new TypeError("A server takes a `token`: the one that it printed, or one from `stockade token create`.");
  if (options.onApproval && !consoleToken)
    throw new TypeError("With a `url`, `onApproval` takes `consoleToken`, since `token` cannot approve.");
  return new RemoteServer({ url, token, consoleToken }, caFile).share();
}
