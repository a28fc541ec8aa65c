/** Opening a session, keeping it alive, and leaving nothing behind. */

import { Client, type Request } from "./client.js";
import { StockadeError, hasCode } from "./errors.js";
import { milliseconds } from "./options.js";
import { serverFor } from "./servers.js";
import type { SandboxOptions, SessionInfo, Terms } from "./types.js";

const DEFAULT_TTL = 3600;
const open = new Set<Session>();

// Their time to live sees to any that this cannot drop.
process.on("beforeExit", () => open.forEach((session) => void session.close().catch(() => {})));

function pathOf(name: string): string {
  return `/sessions/${encodeURIComponent(name)}`;
}

export class Session {
  readonly client: Client;
  readonly info: SessionInfo;
  readonly path: string;
  readonly dependants = new Set<{ close(): unknown }>();
  #isOwned: boolean;
  readonly #keepingAlive?: NodeJS.Timeout;
  #parent?: Session;
  #closed?: Promise<void>;

  private constructor(client: Client, info: SessionInfo, isOwned: boolean) {
    [this.client, this.info, this.path, this.#isOwned] = [client, info, pathOf(info.name), isOwned];
    open.add(this);
    // The program hears of a failure at its next call.
    const renew = () => void this.call("GET", "").catch(() => {});
    if (info.ttlMs) this.#keepingAlive = setInterval(renew, Math.min(info.ttlMs / 3, DEFAULT_TTL * 1000)).unref();
  }

  static async open(options: SandboxOptions): Promise<Session> {
    const client = new Client(serverFor(options), options.onApproval);
    try {
      return new Session(client, ...(await findOrMake(client, options)));
    } catch (error) {
      await client.server.release();
      throw error;
    }
  }

  call<T>(method: Request["method"], path: string, rest: Partial<Request> = {}): Promise<T> {
    return this.client.call({ method, path: this.path + path, ...rest });
  }

  async fork(name: string | undefined, terms: Terms): Promise<Session> {
    const ttl_ms = name ? undefined : (this.info.ttlMs ?? DEFAULT_TTL * 1000);
    const info = await this.call<SessionInfo>("POST", "/fork", { json: { name, terms: { ...terms, ttl_ms } } });
    const fork = new Session(this.client, info, !name);
    this.client.server.share();
    if (!name) (fork.#parent = this).dependants.add(fork);
    return fork;
  }

  async close(drops = false): Promise<void> {
    if (drops && this.#closed && !this.#isOwned) {
      throw new StockadeError({
        code: "no_session",
        message: "The sandbox has been closed. Open its session again, to drop it.",
      });
    }
    return (this.#closed ??= this.#close((this.#isOwned ||= drops)));
  }

  async #close(drops: boolean): Promise<void> {
    clearInterval(this.#keepingAlive);
    open.delete(this);
    try {
      for (const each of this.dependants) await each.close();
      if (drops) await this.call("DELETE", "", { query: { force: true } });
    } catch (error) {
      if (!hasCode(error, "no_session")) throw error;
    } finally {
      this.#parent?.dependants.delete(this);
      await this.client.server.release();
    }
  }
}

/** Gives the session, and whether it is this program's to drop. */
async function findOrMake(client: Client, options: SandboxOptions): Promise<[SessionInfo, boolean]> {
  const { session: name, image, mode, allow, deny, create = true } = options;
  const terms = client.server.isLocal ? { deny } : { mode, allow, deny };
  const own = client.server.isLocal
    ? undefined
    : (await client.call<{ session?: string }>({ method: "GET", path: "/server" })).session;
  if (own || !create) {
    if (Object.values(terms).some((term) => term !== undefined) || (own && image) || !(name ?? own)) {
      throw new TypeError("Only a `session` that exists can be opened here, as it is. To narrow it, fork it.");
    }
    return [await client.call({ method: "GET", path: pathOf(name ?? own ?? "") }), false];
  }
  const ttl_ms = milliseconds(options.ttl === undefined && !name ? DEFAULT_TTL : options.ttl);
  const json = { name, image, reuse: Boolean(name), terms: { ...terms, ttl_ms } };
  return [await client.call({ method: "POST", path: "/sessions", json }), !name];
}
