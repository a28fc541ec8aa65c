"""The docs, and their fenced blocks."""

import re

from .place import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
# Each block on these builds on those before it. test_walkthroughs.py runs them in order.
WALKTHROUGHS = {"guide.md", "recipes.md"}
# It also runs the transcripts of these.
FOLLOWED = {"README.md", *WALKTHROUGHS}


def name(page):
    """Such as `README.md`, `forks.md` or `internals/forks.md`."""
    return page.relative_to(REPOSITORY).as_posix().removeprefix("docs/")


def fenced(markdown):
    """The language and the text of each block."""
    return re.findall(r"^```(\w*)[^\n]*\n(.*?)^```", markdown, re.M | re.S)


def names_a_host(transcript):
    """Such a command would reach another host if the sandbox failed, so it runs only where there is none."""
    return "https://" in transcript.split("\n")[0]


def blocks(language):
    for page in PAGES:
        for found, text in fenced(page.read_text()):
            if found == language:
                yield name(page), text
