/** A sandbox for Vercel's AI SDK: `generateText({ experimental_sandbox: sandboxSession(box), … })`. */

import { Readable } from "node:stream";
import { StringDecoder } from "node:string_decoder";

import type { Experimental_SandboxSession as SandboxSession } from "ai";

import { StockadeError, hasCode } from "./errors.js";
import type { Job } from "./job.js";
import type { Sandbox } from "./sandbox.js";
import type { Chunk, Result, Stream } from "./types.js";

// As a shell has it for a command that could not be run.
const NOT_RUN = 126;
const MAX_OUTPUT_LENGTH = 10 << 20;

type ProcessOptions = Parameters<SandboxSession["run"]>[0] & { stdin?: boolean };

/** `box` must be open, as after `Sandbox.create()`. */
export function sandboxSession(box: Sandbox): SandboxSession {
  const readBinaryFile: SandboxSession["readBinaryFile"] = ({ path, abortSignal: signal }) =>
    orNull(box.readBytes(path, { signal }));
  return {
    description: `A Linux sandbox. Commands start in ${box.workdir}, and can write there and in /tmp.`,
    run: (options) => run(box, options),
    spawn: ((options: ProcessOptions) => spawn(box, options)) as SandboxSession["spawn"],
    readBinaryFile,
    async readFile({ path, abortSignal: signal }) {
      const stream = await orNull(box.readStream(path, { signal }));
      return stream && (Readable.toWeb(stream) as ReadableStream<Uint8Array>);
    },
    async readTextFile({ encoding, startLine = 1, endLine, ...options }) {
      const bytes = await readBinaryFile(options);
      const text = bytes && new TextDecoder(encoding).decode(bytes);
      return (
        text &&
        text
          .split("\n")
          .slice(Math.max(startLine, 1) - 1, endLine)
          .join("\n")
      );
    },
    async writeFile({ path, content, abortSignal: signal }) {
      await box.writeBytes(path, content as AsyncIterable<Uint8Array>, { signal });
    },
    async writeBinaryFile({ path, content, abortSignal: signal }) {
      await box.writeBytes(path, content, { signal });
    },
    async writeTextFile({ path, content, encoding, abortSignal: signal }) {
      await box.writeBytes(path, Buffer.from(content, encoding as BufferEncoding), { signal });
    },
    async stat({ path, abortSignal: signal }) {
      const entry = await orNull(box.stat(path, { signal }), "ENOTDIR");
      return entry && { type: entry.kind === "folder" ? "directory" : entry.kind, size: entry.size };
    },
    async listDirectory({ path, abortSignal: signal }) {
      const entries = await orNull(box.listDir(path, { signal }));
      return (
        entries &&
        entries.map(({ name, kind, isLink }) => ({
          name,
          type: isLink ? "symlink" : kind === "folder" ? "directory" : kind,
        }))
      );
    },
    deleteFile: async ({ path, abortSignal: signal }) => (await orNull(box.remove(path, { signal }))) !== null,
  };
}

function orNull<T>(promise: Promise<T>, ...others: string[]): Promise<T | null> {
  return promise.catch((error: unknown) => (hasCode(error, "ENOENT", ...others) ? null : Promise.reject(error)));
}

function exitCodeOf({ exitCode = NOT_RUN, signal }: Result): number {
  return signal === undefined ? exitCode : 128 + signal;
}

/** What the sandbox has done, where the model could not tell otherwise. */
function remarks({ status, text, denied }: Result): string {
  if (status === "pending_approval" || status === "unknown") return `stockade: ${text}\n`;
  const ended = status === "completed" || status === "failed" ? "" : `stockade: ${text.split("\n")[0]}\n`;
  return (denied ? `stockade: the sandbox denied ${denied.join(", ")}\n` : "") + ended;
}

async function run(box: Sandbox, options: ProcessOptions): Promise<Awaited<ReturnType<SandboxSession["run"]>>> {
  const { command, workingDirectory: cwd, env, abortSignal: signal, maxOutputLength } = options;
  const start = () => ({ decoder: new StringDecoder(), text: "", length: 0 });
  const streams = { stdout: start(), stderr: start() };
  const add = (stream: Stream, text: string) => {
    streams[stream].text += text.slice(0, (maxOutputLength ?? MAX_OUTPUT_LENGTH) - streams[stream].text.length);
    streams[stream].length += text.length;
  };
  const onOutput = ({ stream, data, lost }: Chunk) =>
    add(stream, lost ? `[${lost} bytes are lost]` : streams[stream].decoder.write(data));
  const result = await box
    .exec(command, { cwd, env, signal, onOutput, maxOutputBytes: 0 })
    .catch((error: unknown): Result => {
      // A command that is refused is the model's to hear of.
      if (hasCode(error, "not_permitted", "denied", "invalid_workdir"))
        return { status: "unknown", text: error.message };
      throw error;
    });
  add("stdout", streams.stdout.decoder.end());
  add("stderr", streams.stderr.decoder.end() + remarks(result));
  const { stdout, stderr } = streams;
  const isCut = stdout.length > stdout.text.length || stderr.length > stderr.text.length;
  const lengths =
    maxOutputLength !== undefined || isCut ? { stdoutLength: stdout.length, stderrLength: stderr.length } : {};
  return { exitCode: exitCodeOf(result), stdout: stdout.text, stderr: stderr.text, ...lengths };
}

async function spawn(
  box: Sandbox,
  { command, workingDirectory: cwd, env, abortSignal: signal, stdin = false }: ProcessOptions,
) {
  const job = await box.spawn(command, { cwd, env, signal, openStdin: stdin });
  const write = async (data: Uint8Array) => {
    if (!(await job.write(data))) throw new Error("The process has ended, or has closed its input.");
  };
  return {
    stdout: outputOf(job, "stdout"),
    stderr: outputOf(job, "stderr"),
    ...(stdin && {
      stdin: new WritableStream({ write, close: async () => void (await job.write("", { eof: true })) }),
    }),
    wait: async () => ({ exitCode: exitCodeOf(await job.status({ wait: Infinity, signal })) }),
    kill: async () => void (await job.stop()),
  };
}

/** Nothing is fetched until it is read. */
function outputOf(job: Job, stream: Stream): ReadableStream<Uint8Array> {
  const canceled = new AbortController();
  const chunks = job.output({ signal: canceled.signal });
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
    for (let next = await chunks.next(); !next.done; next = await chunks.next()) {
      if (next.value.stream !== stream) continue;
      if (next.value.lost)
        throw new StockadeError({
          code: "output_lost",
          message: `The ${stream} was read too late for limits.stored_output.`,
        });
      return controller.enqueue(next.value.data);
    }
    controller.close();
  };
  return new ReadableStream({ pull, cancel: () => canceled.abort() }, { highWaterMark: 0 });
}
