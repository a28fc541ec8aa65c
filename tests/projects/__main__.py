"""The scoreboard: prints a line for each project, then the score."""

import sys
import textwrap
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import catalog
import sources
import tools
from catalog import Project
from compare import compare
from machine import Machine, enter
from programs import BoardError, remove
from sides import Inside, Outside

AT_ONCE = 2
VERDICTS = {
    "same": "the same, with no grant but the network",
    "granted": "the same, with other grants",
    "differs": "different",
    "error": "not compared",
}
installing = threading.Lock()


def score(project: Project, machine: Machine) -> str:
    folder = machine.cache / "runs" / project.name
    started = time.monotonic()
    try:
        with installing:
            source = sources.fetch(project, machine.cache)
            path = [tools.programs(name, machine.cache) for name in project.tools]
        started = time.monotonic()
        remove(folder)
        outside = Outside(machine, folder / "out", source, path)
        inside = Inside(machine, folder / "in", source, path)
        result = compare(project, outside, inside)
        verdict, details = result.verdict, result.difference
        grants = " ".join(result.grants).replace(inside.env["HOME"], "~")
        if verdict == "same":
            remove(folder / "out/home")
            remove(folder / "in/home")
        summary = f"{result.tests:5} tests  {grants}"
    except BoardError as error:
        verdict, details, summary = "error", str(error), ""
    name = f"{project.registry}/{project.name} {project.version}"
    report = f"{verdict:8}{name:32}{time.monotonic() - started:4.0f} s {summary}".rstrip() + "\n"
    if details:
        report += textwrap.indent(f"{details}\nSee {folder}\n", " " * 8)
    print(report, end="", flush=True)
    return verdict


def main(names: list[str]) -> int:
    known = catalog.load()
    if unknown := [name for name in names if name not in known]:
        raise BoardError(f"There is no project '{unknown[0]}'. The projects: {' '.join(known)}")
    projects = [known[name] for name in dict.fromkeys(names or known)]
    machine = enter()
    started = time.monotonic()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        verdicts = Counter(pool.map(lambda project: score(project, machine), projects))
    print(f"\nOf {len(projects)} projects, in {time.monotonic() - started:.0f} s:")
    for verdict, meaning in VERDICTS.items():
        print(f"{verdicts[verdict]:4} {meaning}")
    return 2 if verdicts["error"] else 0 if verdicts["same"] == len(projects) else 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except BoardError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
