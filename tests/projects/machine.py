"""Becomes an ordinary user, with a cache, a Rust toolchain and a Stockade binary that this user can read."""

import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import registries
from programs import BoardError, remove, run

# These keep tools from calling any host but a registry, and make output alike on both sides.
QUIET = {
    "LANG": "C.UTF-8",
    "NO_COLOR": "1",
    "TERM": "dumb",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "UV_PYTHON_DOWNLOADS": "never",
    "npm_config_audit": "false",
    "npm_config_update_notifier": "false",
    "YARN_ENABLE_TELEMETRY": "0",
    "DO_NOT_TRACK": "1",
}
# By default npm takes over a minute to give up on a host that was denied, and the others ten seconds.
IMPATIENT = {
    "npm_config_fetch_retry_mintimeout": "200",
    "npm_config_fetch_retry_maxtimeout": "500",
    "PIP_RETRIES": "2",
    "UV_HTTP_RETRIES": "1",
    "CARGO_NET_RETRY": "1",
}
GITCONFIG = "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n"


@dataclass(frozen=True)
class Machine:
    cache: Path
    stockade: Path
    path: list[Path]
    variables: dict[str, str]
    home_files: dict[str, str]

    def make_home(self, home: Path, tools: list[Path]) -> dict[str, str]:
        """Returns the environment of a user who lives there."""
        remove(home)
        for name, text in self.home_files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        path = [home / ".local/bin", home / ".cargo/bin", home / ".bun/bin", *tools, *self.path]
        user = pwd.getpwuid(os.getuid()).pw_name
        return self.variables | {"HOME": str(home), "USER": user, "PATH": ":".join(map(str, path))}


def claim_cache() -> Path:
    # Not in the checkout or the caller's home, which an ordinary user may be unable to enter.
    cache = Path(os.environ.get("STOCKADE_PROJECTS_CACHE", f"/var/tmp/stockade-projects-{os.getuid()}"))
    cache.mkdir(parents=True, exist_ok=True)
    if cache.lstat().st_uid != os.getuid():
        raise BoardError(f"{cache} belongs to another user. Name another folder in STOCKADE_PROJECTS_CACHE.")
    # Held until this process ends.
    lock = os.open(cache / "lock", os.O_CREAT | os.O_RDWR, 0o600)
    for seconds in [0, 1200]:
        if subprocess.run(["flock", f"--wait={seconds}", str(lock)], pass_fds=[lock]).returncode == 0:
            return cache.absolute()
        print(f"Another run is using {cache}.", flush=True)
    raise BoardError("It has not ended in 20 minutes.")


def share_rust(cache: Path) -> Path:
    sysroot = Path(run("rustc", "--print", "sysroot").strip())
    if all(folder.stat().st_mode & 0o001 for folder in [sysroot, *sysroot.parents]):
        return sysroot
    copy = cache / f"rust-{run('rustc', '--version').split()[1]}"
    if not copy.exists():
        draft = cache / "rust.draft"
        remove(draft)
        for part in ["bin", "lib"]:
            shutil.copytree(sysroot / part, draft / part, symlinks=True)
        draft.rename(copy)
    return copy


def enter() -> Machine:
    os.umask(0o022)
    cache = claim_cache()
    stockade = cache / "stockade"
    run("install", os.environ["STOCKADE_TEST_BINARY"], stockade)
    path = [share_rust(cache) / "bin", *map(Path, ["/usr/local/bin", "/usr/bin", "/bin"])]
    files = registries.home_files() | {".gitconfig": GITCONFIG}
    machine = Machine(cache / "user", stockade, path, registries.variables() | QUIET | IMPATIENT, files)
    machine.cache.mkdir(exist_ok=True)
    os.chdir(machine.cache)
    if os.getuid() == 0:
        user = pwd.getpwnam("nobody")
        os.chown(machine.cache, user.pw_uid, user.pw_gid)
        os.setgroups([])
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
    # Whatever runs from here on is other people's code, which has no need of the caller's variables.
    os.environ.clear()
    os.environ.update(machine.make_home(machine.cache / "home", []))
    return machine
