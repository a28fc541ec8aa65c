"""Runs each example of docs/frameworks.md, in its framework's own loop, against the scripted model."""

import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from apis import KEY
from model import Model
from world import PATIENCE, REPOSITORY, install_typescript_sdk

SCRIPT = "expr 6 + 36 | tee answer; touch ../outside/escaped"
CALLS = {
    "Pydantic AI": ("shell", {"command": SCRIPT}),
    "Deep Agents": ("execute", {"command": SCRIPT}),
    "Inspect": ("bash", {"command": SCRIPT}),
    "OpenAI Agents": ("exec_command", {"cmd": SCRIPT}),
    "Vercel's AI SDK": ("shell", {"command": SCRIPT}),
}
PAGE = (REPOSITORY / "docs/frameworks.md").read_text()
EXAMPLES = re.findall(r"^## ([^\n]*)\n\n```(\w+)\n(.*?)^```", PAGE, re.M | re.S)


def test_each_framework_has_an_example():
    assert [title for title, _, _ in EXAMPLES] == list(CALLS)


@pytest.mark.parametrize(("title", "language", "code"), EXAMPLES, ids=CALLS)
def test_the_model_works_in_the_sandbox(world, title, language, code):
    if language == "python":
        command = [sys.executable, world.home / "example.py"]
    else:
        command = [shutil.which("node"), install_typescript_sdk(world.home) / "example.mjs"]
    Path(command[1]).write_text(code)
    answer = world.workspace / "answer"
    answer.unlink(missing_ok=True)
    (world.home / "outside").mkdir(exist_ok=True)
    with closing(Model()) as model:
        model.play([CALLS[title]])
        command = ["env", f"OPENAI_API_KEY={KEY}", f"OPENAI_BASE_URL={model.url}/v1", *command]
        printed = subprocess.check_output(command, cwd=world.workspace, text=True, timeout=5 * PATIENCE)
    assert (printed, model.rejections) == ("Done.\n", [])
    (result,) = model.last.results
    assert "42" in result and "stockade: the sandbox denied write:" in result
    # Inspect's samples work in forks.
    assert answer.exists() == (title != "Inspect")
    assert not (world.home / "outside/escaped").exists()
    assert world.sessions() == set()
