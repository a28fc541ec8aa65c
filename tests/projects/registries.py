"""The caller's registry settings, in a form that holds for another user with an empty home."""

import ast
import os
import re
from pathlib import Path

from programs import run

CARRIED = re.compile(
    r"(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE|NODE_EXTRA_CA_CERTS|CARGO_(HTTP|REGISTRIES)_\w+"
    r"|UV_(DEFAULT_INDEX|INDEX|INDEX_URL|NATIVE_TLS|SYSTEM_CERTS)",
    re.IGNORECASE,
)


def variables() -> dict[str, str]:
    found = {name: value for name, value in os.environ.items() if CARRIED.fullmatch(name)}
    for line in run("/usr/bin/python3", "-m", "pip", "config", "list").splitlines():
        if match := re.fullmatch(r"(?:global|:env:)\.(index-url|cert|trusted-host)=(.*)", line):
            found["PIP_" + match[1].upper().replace("-", "_")] = ast.literal_eval(match[2])
    if "PIP_INDEX_URL" in found:
        found.setdefault("UV_DEFAULT_INDEX", found["PIP_INDEX_URL"])
    npm = run("npm", "config", "get", "registry").strip()
    return found | {"npm_config_registry": npm, "YARN_NPM_REGISTRY_SERVER": npm, "BUN_CONFIG_REGISTRY": npm}


def home_files() -> dict[str, str]:
    """What no variable can say: Cargo's replacement of a source, and conda's mirrors."""
    cargo = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    files = {".cargo/config.toml": cargo / "config.toml", ".condarc": Path.home() / ".condarc"}
    return {name: path.read_text() for name, path in files.items() if path.exists()}
