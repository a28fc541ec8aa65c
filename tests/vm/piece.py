"""What all kinds of work have in common."""

from random import Random

from machine import Line


class Piece:
    """One piece of work, which a power cut may stop at any point.

    `do` notes each thing that Stockade acknowledges. After the next boot, `check` holds Stockade to that.
    """

    def __init__(self, name: str, random: Random):
        self.name, self.random = name, random
        self.acknowledged: dict[str, dict] = {}
        self.is_begun = False

    def prepare(self) -> str:
        """A script for the files that it needs. They are synced before any work begins."""
        return ":"

    def do(self, line: Line) -> None:
        raise NotImplementedError

    def check(self, line: Line) -> str:
        """Returns a word for what it has found."""
        raise NotImplementedError

    def note(self, step: str, result: dict, status: str | None = None) -> dict:
        assert status is None or result["status"] == status, result
        self.acknowledged[step] = result
        return result

    def has(self, step: str) -> bool:
        return step in self.acknowledged


def numbers(count: int) -> str:
    """What `seq` prints."""
    return "".join(f"{number}\n" for number in range(1, count + 1))
