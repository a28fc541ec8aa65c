"""The docs, and their fenced blocks."""

import re

from .place import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]


def name(page):
    """Such as `README.md`, `forks.md` or `internals/forks.md`."""
    return page.relative_to(REPOSITORY).as_posix().removeprefix("docs/")


def blocks(language):
    for page in PAGES:
        for found, text in re.findall(r"^```(\w*)[^\n]*\n(.*?)^```", page.read_text(), re.M | re.S):
            assert found in {"sh", "console", "toml", "json", "rust", "text", "python", "ts"}, (
                f"{page}: {found!r}"
            )
            if found == language:
                yield name(page), text
