"""Installs Stockade in each way, outside the checkout, and uses it from an empty home folder.

The builds are in the dev profile and share the checkout's target folder, since a release takes minutes.
"""

import json
import os
import shutil
import sys
import tarfile
import tomllib
from pathlib import Path

from .place import REPOSITORY, Place

TARGET = Path(os.environ["CARGO_TARGET_DIR"])


class Install(Place):
    def setUp(self):
        self.enter()

    def build(self, *command, cwd=REPOSITORY):
        return self.succeed(*command, env=os.environ, cwd=cwd)

    def cargo_install(self, *source):
        self.build("cargo", "install", "--locked", "--debug", "--root", self.home, *source, cwd=self.home)
        return self.home / "bin/stockade"

    def assert_works(self, *stockade):
        script = "echo inside >made; cat made; echo outside >../escaped"
        result = json.loads(self.run_here(*stockade, "--json", "run", "-c", script).stdout.splitlines()[-1])
        self.assertEqual((result["stdout"], result["sandbox"]["mode"]), ("inside\n", "workspace"))
        self.assertFalse((self.home / "escaped").exists())
        self.assert_serves(*stockade, "mcp")

    def test_from_a_git_url(self):
        clone = self.home / "repository"
        for name in self.build("git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
            if (REPOSITORY / name).exists():
                (clone / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(REPOSITORY / name, clone / name)
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in [["init"], ["add", "."], [*author, "commit", "--message", "All"]]:
            self.succeed("git", *arguments, cwd=clone)
        self.assert_works(self.cargo_install("--git", f"file://{clone}", "stockade"))

    def test_from_packaged_crates(self):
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
        main = folders.pop("stockade")
        with open(main / "Cargo.toml", "a") as manifest:
            print(
                "[patch.crates-io]",
                *(f'{name}.path = "{path}"' for name, path in folders.items()),
                sep="\n",
                file=manifest,
            )
            # With the workspace's profiles, the dependencies that are built already will do.
            manifest.write("".join((REPOSITORY / "Cargo.toml").read_text().partition("[profile.")[1:]))
        shutil.copy(REPOSITORY / "Cargo.lock", main)
        self.build("cargo", "update", "--workspace", cwd=main)
        self.assert_works(self.cargo_install("--path", main))

    def test_from_a_wheel(self):
        self.build(
            "maturin",
            "build",
            "--profile",
            "dev",
            "--compression-method",
            "stored",
            "--out",
            self.home / "dist",
        )
        (wheel,) = self.home.glob("dist/stockade-*.whl")
        self.succeed(
            sys.executable, "-m", "pip", "install", "--no-index", "--target", self.home / "site", wheel
        )
        self.assert_works(self.home / "site/bin/stockade")
        self.assert_works(
            shutil.which("uvx"),
            "--quiet",
            "--offline",
            "--python",
            sys.executable,
            "--from",
            wheel,
            "--",
            "stockade",
        )

    def test_another_system_is_refused_in_one_sentence(self):
        result = self.run_here(
            "cargo", "check", "--target", "aarch64-apple-darwin", env=os.environ, cwd=REPOSITORY
        )
        errors = [line for line in result.stdout.splitlines() if line.startswith("error")]
        self.assertIn("runs only on Linux and WSL2", errors[0])
        self.assertLessEqual(len(errors), 2, result.stdout)
