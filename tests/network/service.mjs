// An API with a token, over HTTP/1.1 and HTTP/2. It lists each request in a file, one JSON object to a line.
// Usage: service.mjs FOLDER TOKEN. The folder has server.pem, and `site` with files and git repositories.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { EventEmitter, once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import { Readable } from "node:stream";

const [folder, token] = process.argv.slice(2);
const signals = new EventEmitter().setMaxListeners(0);
let gathered = 0;

function isLoggedIn(headers) {
  const basic = Buffer.from(headers.authorization?.replace(/^Basic /, "") ?? "", "base64").toString();
  const offered = [headers.authorization, headers["x-api-key"], headers["x-own"], basic.split(":")[1]];
  return offered.includes(token) || offered.includes(`Bearer ${token}`);
}

function git(request, response, url) {
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: `${folder}/site`,
    GIT_HTTP_EXPORT_ALL: "1",
    REMOTE_USER: "tester",
    REQUEST_METHOD: request.method,
    PATH_INFO: url.pathname,
    QUERY_STRING: url.search.slice(1),
    CONTENT_TYPE: request.headers["content-type"] ?? "",
  };
  const [backend, chunks] = [spawn("git", ["http-backend"], { env }), []];
  request.pipe(backend.stdin).on("error", () => {});
  backend.stdout.on("data", (chunk) => chunks.push(chunk));
  backend.on("close", () => {
    const all = Buffer.concat(chunks);
    const end = all.indexOf("\r\n\r\n");
    response.writeHead(200, { "content-type": /Content-Type: (\S+)/.exec(all.subarray(0, end))[1] });
    response.end(all.subarray(end + 4));
  });
}

const routes = {
  async echo(request, response) {
    const seen = request.headers.authorization;
    response.setHeader("x-seen", seen);
    // Cut in two, within the token.
    response.write(seen.slice(0, -5));
    setTimeout(() => response.end(seen.slice(-5)), 20);
  },
  async redirect(_, response, url) {
    response.writeHead(302, { location: url.searchParams.get("to") }).end();
  },
  async events(_, response, url) {
    const released = once(signals, "release");
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.write(url.searchParams.get("first") ?? "data: first\n\n");
    await released;
    response.end("data: second\n\n");
  },
  async release(_, response) {
    signals.emit("release");
    response.end();
  },
  async gather(_, response, url) {
    const released = once(signals, "release");
    if (++gathered === Number(url.searchParams.get("all"))) signals.emit("release");
    await released;
    response.end("hello\n");
  },
  async zeros(_, response, url) {
    Readable.from(Array(Number(url.searchParams.get("mebibytes"))).fill(Buffer.alloc(1 << 20))).pipe(response);
  },
  async digest(request, response) {
    const hash = createHash("sha256");
    request.once("data", () => signals.emit("release"));
    request.on("data", (chunk) => hash.update(chunk)).on("end", () => response.end(hash.digest("hex")));
  },
  async cut(request, response) {
    response.write("half", () => (request.stream?.session ?? request.socket).destroy(new Error("cut")));
  },
};

function serve(request, response) {
  const { method, url: path, headers, httpVersion: version } = request;
  const entry = { method, path, headers, version, address: request.socket.localAddress };
  fs.appendFileSync(`${folder}/requests`, `${JSON.stringify(entry)}\n`);
  const url = new URL(`https://any.test${path}`);
  const [first, file] = [url.pathname.split("/")[1], `${folder}/site${url.pathname}`];
  if (!isLoggedIn(headers)) response.writeHead(401, { "www-authenticate": 'Basic realm="test"' }).end("who?\n");
  else if (first.endsWith(".git")) git(request, response, url);
  else if (first in routes) routes[first](request, response, url);
  else if (first === "registry") fs.createReadStream(file).pipe(response);
  else response.end("hello\n");
}

const pem = fs.readFileSync(`${folder}/server.pem`);
const servers = [
  http2.createSecureServer({ key: pem, cert: pem, allowHTTP1: true }, serve).listen({ port: 443, backlog: 1024 }),
  http.createServer(serve).listen(8000),
];
process.on("uncaughtException", (error) => error.message === "cut" || console.error(error));
await Promise.all(servers.map((server) => once(server, "listening")));
console.log("listening");
