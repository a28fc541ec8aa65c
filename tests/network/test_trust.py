"""Real clients trust the gate with no set-up, and log in through it: on the host's files, and in an image."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from secure_world import API, CURL, GRANT, SecureWorld

TOOLS = Path(os.environ["STOCKADE_TEST_TOOLS"])
PYTHON = (TOOLS / "python").resolve()

SOURCES = {
    "get.py": f"""import os, sys, urllib.request as web
assert sys.version_info >= (3, 13)
request = web.Request("{API}", headers={{"Authorization": "Bearer " + os.environ["TOKEN"]}})
print(web.urlopen(request).read().decode(), end="")""",
    "get.mjs": f"""const reply = await fetch("{API}", {{headers: {{"x-api-key": process.env.TOKEN}}}});
process.stdout.write(await reply.text());""",
    "get.go": f"""package main
import ("io"; "net/http"; "os")
func main() {{
    request, _ := http.NewRequest("GET", "{API}", nil)
    request.SetBasicAuth("me", os.Getenv("TOKEN"))
    reply, err := http.DefaultClient.Do(request)
    if err != nil {{ panic(err) }}
    io.Copy(os.Stdout, reply.Body)
}}""",
    "Get.java": f"""import java.net.http.*;
class Get {{
    public static void main(String[] arguments) throws Exception {{
        var request = HttpRequest.newBuilder(java.net.URI.create("{API}"))
            .header("X-Api-Key", System.getenv("TOKEN"));
        var reply = HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.ofString());
        System.out.print(reply.body());
    }}
}}""",
}


def archive(files, links=()):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
        for name in links:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, f"usr/{name}"
            tar.addfile(entry)
    return packed.getvalue()


class OnTheHostsFiles(SecureWorld):
    def run_with_token(self, script):
        return self.output(script, GRANT)

    def test_curl_python_node_go_and_java(self):
        for name, source in SOURCES.items():
            self.write(f"workspace/{name}", source)
        python = f"{PYTHON}/bin/python3.13 get.py"
        for script in [f"{CURL} {API}", python, "node get.mjs", "go run get.go", "java Get.java"]:
            with self.subTest(script):
                self.assertEqual(self.run_with_token(script), "hello\n")

    def test_git_pushes_and_clones(self):
        remote = self.root / "site/one.git"
        subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", remote], check=True)
        # Large enough for git to send it in chunks.
        script = """cd /tmp && git init -qb main one && cd one &&
            head -c 2000000 /dev/urandom >file && git add . &&
            git -c user.name=test -c user.email=test@example.com commit -qm Pushed &&
            git remote add origin "https://me:$TOKEN@api.site.test/one.git" && git push -q origin main &&
            git clone -q "$(git remote get-url origin)" ../two && cmp file ../two/file"""
        self.run_with_token(script)
        self.assertEqual(subprocess.check_output(["git", "-C", remote, "log", "--format=%s"]), b"Pushed\n")

    def test_cargo_fetches_from_a_registry_that_wants_a_token(self):
        package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
        crate = archive(
            {"answer-1.0.0/Cargo.toml": package.format("answer").encode(), "answer-1.0.0/src/lib.rs": b""}
        )
        crate = subprocess.check_output("gzip", input=crate)
        entry = {
            "name": "answer",
            "vers": "1.0.0",
            "deps": [],
            "features": {},
            "cksum": hashlib.sha256(crate).hexdigest(),
        }
        self.write(
            "site/registry/config.json",
            json.dumps({"dl": f"{API}/registry/{{crate}}", "auth-required": True}),
        )
        self.write("site/registry/an/sw/answer", json.dumps(entry))
        (self.root / "site/registry/answer").write_bytes(crate)
        dependency = '[dependencies]\nanswer = { version = "1", registry = "own" }\n'
        self.write("workspace/Cargo.toml", package.format("app") + dependency)
        self.write("workspace/src/lib.rs", "")
        settings = (
            f'[registries.own]\nindex = "sparse+{API}/registry/"\ncredential-provider = "cargo:token"\n'
        )
        self.write("workspace/.cargo/config.toml", settings)
        self.run_with_token("CARGO_REGISTRIES_OWN_TOKEN=$TOKEN cargo fetch")
        self.assertEqual(self.requests_with_token()[-1]["path"], "/registry/answer")

    def test_grpc_and_websockets_stream_both_ways(self):
        shutil.copy(Path(__file__).with_name("streams.py"), self.root / "workspace")
        python = TOOLS / "venv/bin/python"
        self.start(python, self.root / "workspace/streams.py", "serve", self.root, self.token)
        shown = self.output(f"{python} streams.py call", f"{GRANT}:7001", f"{GRANT}:7002")
        expected = ["one", "two", "[] OK UNAUTHENTICATED", "three", "*" * len(self.token)]
        self.assertEqual(shown.splitlines(), expected)


class InAnImage(OnTheHostsFiles):
    """The image has two shells, and no list of authorities. Permissions show it the clients."""

    def setUp(self):
        super().setUp()
        sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        node = Path(shutil.which("node")).resolve().parent
        layer = archive(
            {f"bin/{name}": Path("/bin", name).read_bytes() for name in ["bash", "sh"]}, ["lib", "lib64"]
        )
        settings = {
            "os": "linux",
            "architecture": subprocess.check_output(["go", "env", "GOARCH"], text=True).strip(),
            "config": {"Env": [f"PATH={sysroot}/bin:{node}:/bin:/usr/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        manifest = [{"Config": "config.json", "Layers": ["layer.tar"]}]
        files = {"manifest.json": json.dumps(manifest).encode(), "config.json": json.dumps(settings).encode()}
        (self.root / "image.tar").write_bytes(archive(files | {"layer.tar": layer}))
        shown = ["/usr", "/etc/alternatives", *Path("/etc").glob("java-*"), sysroot, node, PYTHON]
        allow = json.dumps([f"read:{folder}" for folder in shown])
        self.configure(f'image = "docker-archive:{self.root}/image.tar"\nallow = {allow}')

    def run_with_token(self, script):
        return super().run_with_token(f"test ! -e /etc/ssl && {script}")

    def test_the_job_trusts_its_images_own_list_too_and_the_gate_does_not(self):
        shutil.copy(self.root / "authority.pem", self.root / "workspace")
        self.output("install -D authority.pem /etc/ssl/certs/ca-certificates.crt")
        del self.env["SSL_CERT_FILE"]
        script = f"curl -sS https://other.test; {CURL} -o /dev/null -w '%{{http_code}}' {API}"
        self.assertEqual(self.output(script, GRANT, "net:other.test"), "who?\n502")

    test_grpc_and_websockets_stream_both_ways = None
