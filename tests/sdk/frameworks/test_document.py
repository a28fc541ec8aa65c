"""Schemathesis sends what the API's document allows and what it does not, and checks each answer."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from world import CONSOLE_TOKEN, TOKEN


@pytest.fixture(scope="module")
def server(world):
    world.configure('approvals = "never"')
    return world.serve()


@pytest.mark.parametrize(("token", "choice"), [(TOKEN, "exclude"), (CONSOLE_TOKEN, "include")])
def test_every_answer_is_as_documented(world, server, token, choice):
    document = world.home / "openapi.json"
    with server.open("GET", "/v1/openapi.json") as response:
        document.write_bytes(response.read())
    command = [
        "env",
        f"STOCKADE_TOKEN={TOKEN}",
        f"SCHEMATHESIS_HOOKS={Path(__file__).parent}/schemathesis_hooks.py",
    ]
    command += [Path(sys.executable).with_name("schemathesis"), "run", document, "--url", server.url]
    command += ["--header", f"Authorization: Bearer {token}", f"--{choice}-path-regex", "approvals"]
    # A schema cannot say all that makes a request acceptable, such as that a folder exists.
    command += ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
    command += ["--max-examples", "10", "--seed", "1", "--phases", "coverage,fuzzing"]
    done = subprocess.run(command, cwd=world.home, capture_output=True, text=True, timeout=600)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 20
