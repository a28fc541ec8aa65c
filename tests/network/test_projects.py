"""Clone, install, build, test, commit and push, with real toolchains and nothing but `net:` permissions."""

import hashlib
import io
import json
import os
import pwd
import socketserver
import subprocess
import tarfile
import zipfile

from world import World

REGISTRY = "http://registry.test:8080"
ALLOW = ["net:registry.test:8080", "net:registry.test:9418"]


def tarball(top, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def inetd(*command):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            subprocess.run(command, stdin=self.request, stdout=self.request, stderr=subprocess.DEVNULL)

    return Handler


class Projects(World):
    def setUp(self):
        super().setUp()
        self.write("home", {".gitconfig": "[user]\nname = t\nemail = t@example.com\n"})
        daemon = [
            "git",
            "daemon",
            "--inetd",
            "--export-all",
            "--enable=receive-pack",
            f"--base-path={self.root}",
        ]
        self.serve(self.tcp(9418, inetd(*daemon)))

    def write(self, folder, files):
        for name, content in files.items():
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def host(self, script):
        return subprocess.check_output(script, shell=True, env=self.env, cwd=self.root, text=True)

    def publish(self, files):
        self.write("source", files | {".gitignore": "target\nnode_modules\n.venv\n"})
        self.host(
            "cd source; git init -q; git add -A; git commit -qm first; git clone -q --bare . ../project.git"
        )

    def work(self, files, *steps):
        self.publish(files)
        home = self.host("find home | sort")
        self.output("git clone -q git://registry.test/project.git .", *ALLOW)
        for step in steps:
            self.assertIn("42", self.output(step, *ALLOW))
        self.output("date >done; git add -A && git commit -qm inside && git push -q", *ALLOW)
        self.assertEqual(self.host("git -C project.git log -1 --format=%s"), "inside\n")
        self.assertEqual(self.host("find home | sort"), home)

    def test_rust(self):
        package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
        library = {"Cargo.toml": package.format("answer"), "src/lib.rs": "pub const ANSWER: u8 = 42;"}
        crate = tarball("answer-1.0.0", library)
        entry = {"name": "answer", "vers": "1.0.0", "deps": [], "features": {}}
        entry["cksum"] = hashlib.sha256(crate).hexdigest()
        index = {"config.json": json.dumps({"dl": REGISTRY}), "an/sw/answer": json.dumps(entry)}
        self.write("site", index | {"answer/1.0.0/download": crate})
        source = (
            f'[source.crates-io]\nreplace-with = "ours"\n[source.ours]\nregistry = "sparse+{REGISTRY}/"\n'
        )
        self.write("home", {".cargo/config.toml": source})
        files = {
            "Cargo.toml": package.format("app") + '[dependencies]\nanswer = "1"\n',
            "src/main.rs": 'fn main() {}\n#[test]\nfn shows() { println!("{}", answer::ANSWER); }',
        }
        self.work(files, "cargo build && cargo test -- --nocapture")

    def test_node(self):
        manifest = {"name": "answer", "version": "1.0.0"}
        package = tarball(
            "package", {"package.json": json.dumps(manifest), "index.js": "module.exports = 42"}
        )
        manifest["dist"] = {"tarball": f"{REGISTRY}/answer.tgz"}
        listing = {"name": "answer", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
        self.write("site", {"answer": json.dumps(listing), "answer.tgz": package})
        scripts = {"build": "node -p \"require('answer')\" >built", "test": "cat built"}
        files = {
            "package.json": json.dumps({"dependencies": {"answer": "1"}, "scripts": scripts}),
            ".npmrc": f"registry={REGISTRY}\naudit=false\nupdate-notifier=false\n",
        }
        self.work(files, "npm install && npm run build && npm test && test -d ~/.npm/_cacache")

    def test_python(self):
        wheel, info = io.BytesIO(), "answer-1.0.dist-info"
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr("answer.py", "ANSWER = 42")
            archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n")
            archive.writestr(
                f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            archive.writestr(f"{info}/RECORD", "")
        self.write("site", {"simple/answer/answer-1.0-py3-none-any.whl": wheel.getvalue()})
        index = f"--index-url {REGISTRY}/simple"
        self.work(
            {"test_answer.py": "import answer\nprint(answer.ANSWER)"},
            f"python3 -m venv .venv && .venv/bin/pip install {index} --trusted-host registry.test answer"
            " && .venv/bin/python -B test_answer.py",
            f"rm -r .venv; uv run --no-project {index} --with answer test_answer.py && test -d ~/.cache/uv",
        )

    def test_git_over_ssh(self):
        self.publish({"file": "cloned"})
        self.host("ssh-keygen -qt ed25519 -N '' -f host_key; ssh-keygen -qt ed25519 -N '' -f workspace/key")
        options = [f"AuthorizedKeysFile={self.root}/workspace/key.pub", "StrictModes=no"]
        server = ["/usr/sbin/sshd", "-i", "-f", "/dev/null", "-h", f"{self.root}/host_key"]
        self.serve(self.tcp(22, inetd(*server, *(f"-o{option}" for option in options))))
        ssh = "ssh -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
        remote = f"{pwd.getpwuid(os.getuid()).pw_name}@www.site.test:{self.root}/project.git"
        clone = f"GIT_SSH_COMMAND='{ssh}' git clone -q {remote} copy && cat copy/file"

        self.assertEqual(self.exec(clone)["denied"], ["net:www.site.test:22"])
        self.assertEqual(self.output(clone, "net:www.site.test:22"), "cloned")
