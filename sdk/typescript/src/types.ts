/** What calls take and return. Times are in seconds, unless a name says otherwise. */

export type Mode = "read-only" | "workspace" | "full-access";
export type Stream = "stdout" | "stderr";
export type Until = "now" | "exit" | "end";
export type Status =
  "running" | "completed" | "failed" | "timed_out" | "canceled" | "limit_exceeded" | "unknown" | "pending_approval";
/** A script for the session's shell, or a program and its arguments. */
export type Command = string | readonly string[];

export interface Terms {
  mode?: Mode;
  /** Permissions, such as `net:example.com`. With a `url` or for a fork, the only ones that the session keeps. */
  allow?: readonly string[];
  deny?: readonly string[];
}

export interface SandboxOptions extends Terms {
  /** The folder to work in. By default the project around the current folder, or none if there is an `image`. */
  workspace?: string;
  /** An OCI image for the session's root. */
  image?: string;
  /** A server: `http://…`, `https://…` or `unix:PATH`. Without one, the binary is started. */
  url?: string;
  /** That server's, by default `$STOCKADE_TOKEN`. */
  token?: string;
  /** Certificates to trust for that server, in place of Node's own. */
  caFile?: string;
  /** A session's name. It is made if it is missing, and is left when the sandbox is closed. */
  session?: string;
  /** With `false`, a `session` that is missing is the error `no_session`. */
  create?: boolean;
  /** A configuration file that wins over the user's and the workspace's. Not with a `url`. */
  config?: string;
  /** How long the session outlasts a program that has died. An hour, unless it has a name. */
  ttl?: number | null;
  /** Is asked about each request that needs a person: `true` approves, `false` denies, and nothing leaves it. */
  onApproval?: (approval: Approval) => boolean | undefined | Promise<boolean | undefined>;
  /** With a `url`, what `onApproval` answers with. */
  consoleToken?: string;
}

export interface CommandOptions {
  cwd?: string;
  /** Variables to add. */
  env?: Record<string, string>;
  /** Seconds after which the command is ended, with the status `timed_out`. */
  timeout?: number;
  /** In an image: who to run as, in place of root. */
  user?: string;
  terminal?: { rows: number; columns: number } | boolean;
  /** Both streams in `stdout`, in the order in which they were written. */
  mergeStreams?: boolean;
  /** Scripts with the same one keep their folder and exported variables. */
  context?: string;
  /** More access for this command, which takes a rule or an approval. */
  permissions?: readonly string[];
  justification?: string;
  /** A call with a key that was used before starts nothing, and gives the first one's job. */
  key?: string;
  /** The budget of the result's `text`. */
  maxOutputTokens?: number;
  /** Aborting it stops the command. */
  signal?: AbortSignal;
}

export interface OutputOptions {
  onOutput?: (chunk: Chunk) => unknown;
  /** So much of each stream is kept for the result: 256 MiB by default. */
  maxOutputBytes?: number;
  signal?: AbortSignal;
}

export interface FileOptions {
  /** In an image: who to act as, in place of root. */
  user?: string;
  signal?: AbortSignal;
}

export interface SessionInfo {
  name: string;
  workdir: string;
  mode: Mode;
  ownFiles: boolean;
  parent?: string;
  image?: string;
  ttlMs?: number;
}

/** The first 50 paths of each kind, from the workspace. `counts` has how many there are in all. */
export interface Changes {
  added: string[];
  modified: string[];
  deleted: string[];
  folders: string[];
  counts: Record<"added" | "modified" | "deleted" | "folders", number>;
}

/** One entry of a session's history. */
export interface Change extends Changes {
  changeId: number;
  time: string;
  cause: string;
  jobId?: number;
  undone?: boolean;
  /** If it is undone, what that could not restore. */
  notUndone?: string[];
}

/** How a job stands, or what a call has done. A field that says nothing is absent. */
export interface Result {
  status: Status;
  /** All of it as a model should read it, with the output cut to a budget. */
  text: string;
  jobId?: number;
  /** Absent while the command runs, and if it died of a signal. */
  exitCode?: number;
  signal?: number;
  wallMs?: number;
  /** The permissions that would have let it through. */
  denied?: string[];
  leftRunning?: string[];
  matched?: boolean;
  changes?: Changes;
  /** What `undo` takes to restore those files. */
  changeId?: number;
  approvalId?: string;
  notes?: string[];
}

/** A piece of a job's output. */
export interface Chunk {
  stream: Stream;
  data: Buffer;
  /** Its offset in that stream. */
  cursor: number;
  /** So many bytes are no longer stored. `data` is then empty. */
  lost: number;
}

/** A file or a folder, with links followed. */
export interface Entry {
  name: string;
  kind: "file" | "folder" | "other";
  isLink: boolean;
  size: number;
  mode: number;
  modifiedUnixMs: number;
}

/** At a conflict the status is `failed`, and nothing has changed. */
export interface MergeResult {
  status: Status;
  changes: Changes | null;
  changeId: number | null;
  conflicts: string[];
  branches: string[];
  leftBehind: string[];
  notes: string[];
  text: string;
}

/** A request that waits for a person. Its texts may come from a model, so escape them before they are shown. */
export interface Approval {
  approvalId: string;
  session: string;
  command: string;
  workdir: string;
  justification: string | null;
  risk: "routine" | "elevated" | "destructive";
  reasons: string[];
  permissions: string[];
  escalate: boolean;
  details: [string, string][];
}

/** A port of this machine's loopback that leads to a port of the session. */
export interface Forward {
  port: number;
  url: string;
  close(): void;
}
