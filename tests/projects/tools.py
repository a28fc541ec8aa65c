"""Installs the tools that projects ask for, once, and finds their programs."""

import shlex
import shutil
from pathlib import Path

from programs import BoardError, remove, run

PYPI = {"uv": "uv==0.13.15", "poetry": "poetry==2.5.3", "pre-commit": "pre-commit==4.7.0"}
NPM = {"pnpm": "pnpm@10.34.10", "yarn": "@yarnpkg/cli-dist@4.19.0", "bun": "bun@1.5.0"}
# Debian's package would start a server.
CONDA = {"redis": "redis-server=8.8.0"}
PACKAGES = PYPI | NPM | CONDA

# Left alone, Chromium looks up its makers' hosts at every start.
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"]


def install(name: str, folder: Path) -> None:
    if name in PYPI:
        run("/usr/bin/python3", "-m", "venv", "--without-pip", folder / "venv")
        run("/usr/bin/python3", "-m", "pip", "--python", folder / "venv/bin/python", "install", PYPI[name])
        # Only the tool's own programs, so that its Python is not on a project's PATH.
        (folder / "bin").mkdir()
        for program in (folder / "venv/bin").glob(f"{name}*"):
            (folder / "bin" / program.name).symlink_to(program)
    elif name in NPM:
        run("npm", "install", "--global", "--prefix", folder, NPM[name])
    else:
        run("micromamba", "create", "--yes", "--prefix", folder, "--channel", "conda-forge", CONDA[name])


def chromium(folder: Path) -> Path:
    program = shutil.which("chromium")
    if not program:
        raise BoardError("chromium is not installed")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "chromium").write_text(f'#!/bin/sh\nexec {shlex.join([program, *OFFLINE])} "$@"\n')
    (folder / "chromium").chmod(0o755)
    return folder


def postgresql() -> Path:
    for program in Path("/usr/lib/postgresql").glob("*/bin/postgres"):
        return program.parent
    raise BoardError("PostgreSQL's server is not installed")


def programs(name: str, cache: Path) -> Path:
    """Returns the folder to put on PATH."""
    folder = cache / "tools" / name
    if name == "chromium":
        return chromium(folder)
    if name == "postgresql":
        return postgresql()
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != PACKAGES[name]:
        remove(folder)
        install(name, folder)
        stamp.write_text(PACKAGES[name])
    return folder / "bin"
