"""The hosts that the walkthroughs name, all on this machine's loopback. See tests/network/run."""

import gzip
import hashlib
import http.server
import io
import json
import socketserver
import ssl
import subprocess
import tarfile
import threading

from world import PUBLIC, Resolver

from .certificates import issue

HOSTS = ["example.com", *(f"{name}.example.com" for name in ["api", "apt", "npm", "registry"])]
OCI = "application/vnd.oci.image"
APT_SETTINGS = {
    "etc/apt/sources.list": "deb [trusted=yes] http://apt.example.com/ ./\n",
    "etc/apt/sources.list.d/.wh..wh..opq": "",
    # Or it would spend seven seconds on a host that is denied.
    "etc/apt/apt.conf.d/retries": 'Acquire::Retries "0";\n',
}


class Site(http.server.BaseHTTPRequestHandler):
    """Answers from `server.files`, and lists each request with its token in `server.log`."""

    def do_GET(self):
        url = self.headers["Host"] + self.path
        self.server.log.append((self.command, url, self.headers["Authorization"]))
        body = self.server.files.get(url.replace("/./", "/"))
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", len(body or b""))
        self.end_headers()
        self.wfile.write(body or b"")

    do_DELETE = do_GET

    def log_message(self, *_):
        pass


def tar(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class StandIns:
    def __init__(self, folder, add_cleanup):
        self.folder, self.files, self.requests = folder, {}, []
        issue(folder, *HOSTS)
        self.authority = folder / "authority.pem"
        resolver = socketserver.UDPServer(("127.0.0.1", 53), Resolver)
        resolver.zone, resolver.log = dict.fromkeys(HOSTS, PUBLIC), []
        plain, secure = (http.server.ThreadingHTTPServer((PUBLIC, port), Site) for port in [80, 443])
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.pem")
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        for server in [plain, secure]:
            server.files, server.log = self.files, self.requests
        for server in [resolver, plain, secure]:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            add_cleanup(server.server_close)
            add_cleanup(server.shutdown)

    def publish_npm_tool(self, name, version):
        """One that only prints its version."""
        manifest = {"name": name, "version": version, "bin": {name: "main.js"}}
        program = f"#!/usr/bin/env node\nconsole.log('{version}')\n"
        package = tar({"package/package.json": json.dumps(manifest), "package/main.js": program})
        release = {**manifest, "dist": {"tarball": f"https://npm.example.com/{name}.tgz"}}
        index = {"name": name, "dist-tags": {"latest": version}, "versions": {version: release}}
        self.files[f"npm.example.com/{name}"] = json.dumps(index).encode()
        self.files[f"npm.example.com/{name}.tgz"] = gzip.compress(package)

    def publish_debian_tool(self, name, prints):
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
        root = self.folder / name
        for path, text in {
            "DEBIAN/control": control,
            f"usr/bin/{name}": f"#!/bin/sh\necho '{prints}'\n",
        }.items():
            (root / path).parent.mkdir(parents=True)
            (root / path).write_text(text)
            (root / path).chmod(0o755)
        subprocess.run(["dpkg-deb", "--root-owner-group", "--build", root], check=True, capture_output=True)
        package = root.with_suffix(".deb").read_bytes()
        listing = (
            f"Filename: {name}.deb\nSize: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
        )
        self.files["apt.example.com/Packages"] = (control + listing).encode()
        self.files[f"apt.example.com/{name}.deb"] = package

    def publish_debian_image(self, layout, tag):
        """The image in an OCI layout, with one more layer that points apt to its stand-in."""

        def read(descriptor):
            return (layout / "blobs" / descriptor["digest"].replace(":", "/")).read_bytes()

        def publish(kind, data):
            self.files[f"registry.example.com/v2/debian/blobs/{digest(data)}"] = data
            return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

        manifest = json.loads(read(json.loads((layout / "index.json").read_text())["manifests"][0]))
        layer = tar(APT_SETTINGS)
        config = {**json.loads(read(manifest["config"])), "history": []}
        config["rootfs"]["diff_ids"].append(digest(layer))
        layers = [*map(read, manifest["layers"]), gzip.compress(layer)]
        manifest |= {
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": publish("config.v1+json", json.dumps(config).encode()),
            "layers": [publish("layer.v1.tar+gzip", data) for data in layers],
        }
        self.files["registry.example.com/v2/"] = b"{}"
        self.files[f"registry.example.com/v2/debian/manifests/{tag}"] = json.dumps(manifest).encode()
