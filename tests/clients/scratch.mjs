// A scratch home, workspace and state folder, and a server in them.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";

export const binary = process.env.STOCKADE_TEST_BINARY;

export function scratch(context) {
  const root = mkdtempSync("/var/tmp/stockade-");
  const cwd = join(root, "workspace");
  mkdirSync(cwd);
  const env = { PATH: `${dirname(binary)}:${process.env.PATH}`, HOME: root, STOCKADE_STATE_DIR: join(root, "state") };
  const shell = (script) => execFileSync("bash", ["-c", script], { cwd, env, encoding: "utf8" });
  const servers = [];
  context.after(() => {
    for (const server of servers) server.kill("SIGKILL");
    shell('for session in ../state/workspaces/*/sessions/*; do stockade --session "${session##*/}" stop --all; done');
    for (const file of shell("shopt -s nullglob; printf '%s\\n' ../state/workspaces/*/{history,sessions/*,sessions/*/history}/*er.pid").split("\n").filter(Boolean)) {
      const pid = readFileSync(join(cwd, file), "utf8").trim();
      shell(`! grep -qsF ${root} /proc/${pid}/cmdline || kill ${pid} || true`);
    }
    // Supervisors tidy up in it for a moment after their keeper has gone.
    shell(`for try in $(seq 50); do rm -rf ${root} 2>/dev/null && exit; sleep 0.1; done; rm -rf ${root}`);
  });

  async function serveWith(variables, ...flags) {
    const server = spawn(binary, ["serve", "--json", ...(flags.includes("--listen") ? [] : ["--listen", "0"]), ...flags], { cwd, env: { ...env, ...variables }, stdio: ["ignore", "pipe", "inherit"] });
    servers.push(server);
    const [line] = await once(createInterface(server.stdout), "line");
    return { ...JSON.parse(line), process: server };
  }
  return { root, cwd, env, shell, serveWith, serve: (...flags) => serveWith({}, ...flags) };
}

// Returns the URL of a loopback server that gives `handle` each request with its whole body.
export async function listen(context, handle) {
  const server = createServer(async (request, response) => handle(request, Buffer.concat(await request.toArray()).toString(), response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
