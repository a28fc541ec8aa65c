"""Installs Stockade in each way, outside the checkout, and uses it from an empty home folder.

The builds are in the dev profile and share the checkout's target folder, since a release takes minutes.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import tomllib

from .certificates import issue
from .pages import blocks
from .place import REPOSITORY, Place

TARGET = Path(os.environ["CARGO_TARGET_DIR"])
CA_FILE = {"python": "ca_file", "ts": "caFile"}


class Install(Place):
    def setUp(self):
        self.enter()

    def build(self, *command, cwd=REPOSITORY):
        return self.succeed(*command, env=os.environ, cwd=cwd)

    def assert_works(self, *stockade):
        script = "echo inside >made; cat made; echo outside >../escaped"
        result = json.loads(self.run_here(*stockade, "--json", "run", "-c", script).stdout.splitlines()[-1])
        self.assertEqual((result["stdout"], result["sandbox"]["mode"]), ("inside\n", "workspace"))
        self.assertFalse((self.home / "escaped").exists())
        self.assert_serves(*stockade, "mcp")

    def test_a_git_url_leads_to_the_package(self):
        clone = self.home / "repository"
        for name in self.build("git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
            if (REPOSITORY / name).exists():
                (clone / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(REPOSITORY / name, clone / name)
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in [["init"], ["add", "."], [*author, "commit", "--message", "All"]]:
            self.succeed("git", *arguments, cwd=clone)
        # The wheel is built from the same files, so this stops once cargo has resolved the package.
        install = [
            "cargo",
            "install",
            "--locked",
            "--root",
            self.home,
            "--git",
            f"file://{clone}",
            "stockade",
        ]
        said = self.run_here(*install, "--bin", "missing", env=os.environ, cwd=self.home).stdout
        self.assertRegex(said, r"(?s)Installing stockade v.*no bin target named `missing`")

    def test_the_packaged_crates_hold_all_that_the_programs_are_built_from(self):
        shutil.rmtree(TARGET / "package", ignore_errors=True)
        unpublished = ["--exclude", "stockade-bench", "--exclude", "stockade-fuzz"]
        self.build("cargo", "package", "--workspace", *unpublished, "--no-verify", "--allow-dirty")
        crates = self.home / "crates"
        for crate in TARGET.glob("package/*.crate"):
            with tarfile.open(crate) as archive:
                archive.extractall(crates, filter="data")
        # The unpacked crates stand in for the registry that they would be published to.
        folders = {
            tomllib.loads((each / "Cargo.toml").read_text())["package"]["name"]: each
            for each in crates.iterdir()
        }
        # Building them once more would take minutes. Cargo has noted every file that the build read.
        read = {Path(word) for word in (TARGET / "debug/stockade-worker.d").read_text().split()[1:]}
        # Clippy adds it, as it holds the settings for lints.
        read.discard(REPOSITORY / "Cargo.toml")
        own = [
            path.resolve().relative_to(REPOSITORY / "crates")
            for path in read
            if not path.is_relative_to(TARGET)
        ]
        self.assertGreater(len(own), 500)
        for crate, *rest in (path.parts for path in own):
            self.assertTrue(
                folders.get(f"stockade-{crate}", folders.get(crate)).joinpath(*rest).exists(), (crate, rest)
            )

        main = folders.pop("stockade-worker")
        with open(main / "Cargo.toml", "a") as manifest:
            print(
                "[patch.crates-io]",
                *(f'{name}.path = "{path}"' for name, path in folders.items()),
                sep="\n",
                file=manifest,
            )
        shutil.copy(REPOSITORY / "Cargo.lock", main)
        self.assertIn(str(folders["stockade-api"]), self.build("cargo", "tree", cwd=main))

    def test_from_the_wheel_and_the_npm_package(self):
        self.build(
            "scripts/package", self.home / "dist", "--profile", "dev", "--compression-method", "stored"
        )
        (wheel,), (tarball,) = self.home.glob("dist/*.whl"), self.home.glob("dist/*.tgz")
        python = self.home / "venv/bin/python"
        self.succeed(sys.executable, "-m", "venv", "--without-pip", self.home / "venv")
        self.succeed(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel)
        self.assert_works(self.home / "venv/bin/stockade")
        uvx = [shutil.which("uvx"), "--quiet", "--offline", "--python", sys.executable]
        self.assert_works(*uvx, "--from", wheel, "--", "stockade")
        self.env["PATH"] += f":{Path(shutil.which('node')).parent}"
        self.succeed(shutil.which("npm"), "install", "--offline", "--prefix", self.home, tarball)
        self.assert_works(self.home / "node_modules/.bin/stockade")

        self.assert_examples_run("python", python, "-c")
        self.assert_examples_run("ts", "node", "--input-type=module", "--eval")
        # Inspect finds its sandbox type with no import of ours.
        site = next(self.home.glob("venv/lib/*/site-packages"))
        find = (
            "from inspect_ai.util._sandbox.registry import registry_find_sandboxenv as find; find('stockade')"
        )
        self.succeed(TARGET / "frameworks/bin/python", "-c", find, env={**self.env, "PYTHONPATH": site})

    def assert_examples_run(self, language, *interpreter):
        examples = [(page, code) for page, code in blocks(language) if page != "frameworks.md"]
        printed = [self.succeed(*interpreter, code) for _, code in examples]
        self.assertEqual(printed[0], "42\n\n")

        issue(self.home)
        authority, own = self.home / "authority.pem", self.home / "server.pem"
        serve = [self.home / "venv/bin/stockade", "serve", "--json", "--listen", "0"]
        serve += ["--tls-cert", own, "--tls-key", own]
        with subprocess.Popen(serve, cwd=self.workspace, env=self.env, stdout=subprocess.PIPE) as server:
            try:
                said = json.loads(server.stdout.readline())
                remote, count = re.subn(
                    r'workspace(=|: )"\."',
                    rf'url\1"{said["url"]}", token\1"{said["token"]}", {CA_FILE[language]}\1"{authority}"',
                    examples[0][1],
                )
                self.assertEqual((count, self.succeed(*interpreter, remote, cwd=self.home)), (1, "42\n\n"))
            finally:
                server.terminate()
        listed = json.loads(self.succeed(serve[0], "--json", "sessions"))["sessions"]
        self.assertLessEqual({each["name"] for each in listed}, {"default"})

    def test_another_system_is_refused_in_one_sentence(self):
        result = self.run_here(
            "cargo", "check", "--target", "aarch64-apple-darwin", env=os.environ, cwd=REPOSITORY
        )
        errors = [line for line in result.stdout.splitlines() if line.startswith("error")]
        self.assertIn("runs only on Linux and WSL2", errors[0])
        self.assertLessEqual(len(errors), 2, result.stdout)
