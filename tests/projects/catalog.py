"""Reads the projects from projects.toml."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib


@dataclass(frozen=True)
class Step:
    run: str
    counts: str | None = None


@dataclass(frozen=True)
class Project:
    name: str
    registry: str
    version: str
    steps: list[Step]
    tools: list[str]
    stop: str | None


def project(name: str, table: dict[str, Any]) -> Project:
    steps = [Step(step) if isinstance(step, str) else Step(**step) for step in table["steps"]]
    if not any(step.counts for step in steps):
        raise ValueError(f"{name} has no step that counts tests")
    return Project(
        name, table["registry"], table["version"], steps, table.get("tools", []), table.get("stop")
    )


def load() -> dict[str, Project]:
    tables = tomllib.loads(Path(__file__).with_name("projects.toml").read_text())
    return {name: project(name, table) for name, table in tables.items()}
