"""Runs a project's steps on both sides, and judges them."""

from collections.abc import Callable
from dataclasses import dataclass

from catalog import Project, Step
from counts import PASSING, count
from programs import BoardError
from sides import Inside, Outcome, Outside

# A tool names only the first thing that it was denied, so one step can take several rounds.
ROUNDS = 8


@dataclass(frozen=True)
class Mark:
    """What has to be alike on both sides."""

    status: str
    tests: dict[str, int]

    def __str__(self) -> str:
        return ", ".join([self.status, *(f"{number} {kind}" for kind, number in self.tests.items())])


@dataclass(frozen=True)
class Comparison:
    grants: list[str]
    tests: int
    difference: str | None = None

    @property
    def verdict(self) -> str:
        if self.difference:
            return "differs"
        return "same" if all(grant.startswith("net:") for grant in self.grants) else "granted"


def mark(step: Step, outcome: Outcome) -> Mark:
    return Mark(outcome.status, count(step.counts, outcome.output) if step.counts else {})


def tail(output: str) -> str:
    return "\n".join(f"| {line[:200]}" for line in output.strip().splitlines()[-8:])


def expect(steps: list[Step], run: Callable[[str], Outcome]) -> list[Mark]:
    marks = []
    for step in steps:
        outcome = run(step.run)
        found = mark(step, outcome)
        if found.status != "exit 0":
            raise BoardError(f"$ {step.run}\nfails outside: {found}\n{tail(outcome.output)}")
        if step.counts and not PASSING & found.tests.keys():
            raise BoardError(f"$ {step.run}\npasses no test outside\n{tail(outcome.output)}")
        marks.append(found)
    return marks


def follow(steps: list[Step], marks: list[Mark], run: Callable[[str, list[str]], Outcome]) -> Comparison:
    """Ends at the first difference, since later steps build on it."""
    grants: list[str] = []
    tests = sum(sum(expected.tests.values()) for expected in marks)
    for step, expected in zip(steps, marks, strict=True):
        for rounds_left in reversed(range(ROUNDS)):
            outcome = run(step.run, grants)
            found = mark(step, outcome)
            if found == expected:
                break
            new = [grant for grant in outcome.denied if grant not in grants]
            if not new or not rounds_left:
                difference = f"$ {step.run}\noutside: {expected}\ninside: {found}\n{tail(outcome.output)}"
                return Comparison(grants, tests, difference)
            grants += new
    return Comparison(grants, tests)


def compare(project: Project, outside: Outside, inside: Inside) -> Comparison:
    try:
        marks = expect(project.steps, outside.run)
    finally:
        if project.stop:
            outside.run(project.stop)
    try:
        return follow(project.steps, marks, inside.run)
    finally:
        inside.stop()
