"""Reads from a test runner's output how many tests passed, failed and were skipped."""

import re
from collections import Counter

# A match adds `number`, or else one, to the count that `kind` names.
RUNNERS = {
    "pytest": r"(?P<number>\d+) (?P<kind>passed|failed|skipped|xfailed|xpassed|error)(?=.* in [\d.]+s)",
    "unittest": r"\.\.\. (?P<kind>ok|FAIL|ERROR|skipped)\b",
    "pre-commit": r"\.\.\..*(?P<kind>Passed|Failed|Skipped)$",
    "tap": r"^\s*(?P<kind>ok|not ok) \d+",
    "mocha": r"^\s+(?P<number>\d+) (?P<kind>passing|failing|pending)",
    "bun": r"^\s*(?P<number>\d+) (?P<kind>pass|fail|skip)$",
    "karma": r"Executed (?P<number>\d+) of \d+ (?P<kind>SUCCESS|ERROR|\(\d+ FAILED\))(?![\s\S]*Executed)",
    "cargo": r"(?P<number>\d+) (?P<kind>passed|failed|ignored);",
    "automake": r"^# (?P<kind>PASS|SKIP|XFAIL|FAIL|XPASS|ERROR): +(?P<number>\d+)",
    "lines": r"(?P<kind>pass|fail|\bOK)\b",
}
PASSING = {"ok", "OK", "pass", "PASS", "passed", "Passed", "passing", "SUCCESS"}
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def count(runner: str, output: str) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for match in re.finditer(RUNNERS[runner], COLOUR.sub("", output), re.MULTILINE):
        counts[match["kind"]] += int(match.groupdict().get("number", 1))
    return dict(+counts)
