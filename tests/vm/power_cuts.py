"""Kills the virtual machine during mixed work, boots it again on the same disk, and checks what is there.

The seed fixes the work, the disk's settings and the number of answers before each cut, but not its instant.
"""

import argparse
import sys
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from machine import PATIENCE_SECONDS, Line, Machine, PowerCut, new_disk
from piece import Piece
from work_files import Fork, Patch, Write
from work_jobs import Approved, Keyed, Long, Plain, Unconfined
from work_stored import Grant, Image, Rule, Stored, Token

KINDS = [
    Keyed,
    Approved,
    Unconfined,
    Plain,
    Plain,
    Long,
    Write,
    Patch,
    Fork,
    Stored,
    Image,
    Grant,
    Rule,
    Token,
]
CUTS_PER_DISK = 10


def disk_settings(random: Random) -> dict[str, object]:
    """They vary what reaches the disk unasked. `noauto_da_alloc` takes away a favour that only ext4 does."""
    options = random.choice(["commit=1", "commit=5"]) + random.choice(["", ",noauto_da_alloc"])
    return {"MOUNT_OPTIONS": options, "WRITEBACK_CENTISECONDS": random.choice([50, 300, 3000, 3000])}


def work_until_cut(
    machine: Machine, chosen: list[type[Piece]], random: Random, cut: int, most_answers: int | None
) -> list[Piece]:
    """Returns the pieces that were begun."""
    answers = most_answers or random.randint(1, 40)
    kinds = [kind for _ in range(1 + answers // len(chosen)) for kind in random.sample(chosen, len(chosen))]
    pieces = [kind(f"c{cut}p{number}x", Random(random.random())) for number, kind in enumerate(kinds)]
    pieces = pieces[: answers // 2 + 2 * len(machine.lines)]
    machine.lines[0].run("rm -rf c*x marks; mkdir marks; [ -e lasting ] || seq 50000 >lasting")
    for piece in pieces:
        machine.lines[0].run(piece.prepare())
    machine.lines[0].run("sync")

    answered, waiting = threading.Semaphore(0), iter(pieces)

    def work(line: Line) -> None:
        line.on_answer = answered.release
        try:
            for piece in waiting:
                piece.is_begun = True
                piece.do(line)
        except PowerCut:
            pass
        finally:
            # With a line idle, the count might never be reached.
            answered.release(answers)

    with ThreadPoolExecutor(len(machine.lines)) as pool:
        # Alone, a call's unsynced writes are not carried to the disk by the syncs of others.
        lines = machine.lines if most_answers else machine.lines[: random.randint(1, len(machine.lines))]
        workers = [pool.submit(work, line) for line in lines]
        is_reached = all(answered.acquire(timeout=PATIENCE_SECONDS) for _ in range(answers))
        time.sleep(random.choice([0, 0.3, 0.3, 1.5]) * random.random())
        machine.cut_power()
    for worker in workers:
        worker.result()
    assert is_reached, "the machine hangs"
    return [piece for piece in pieces if piece.is_begun]


def check_state(line: Line, pieces: list[Piece]) -> None:
    """The state opens, nothing reads as running, and new work runs under a new id."""
    jobs = line.stockade("ps")["jobs"]
    assert not any(job["status"] == "running" or job.get("left_running") for job in jobs), jobs
    # This is the call that takes back what was half written, and it would say so if it could not.
    result = line.call("exec_command", {"cmd": "echo again", "wait_mode": "completion"})
    assert (result["status"], result.get("stdout")) == ("completed", "again\n"), result
    results = [
        each
        for piece in pieces
        if not isinstance(piece, Fork | Image)
        for each in piece.acknowledged.values()
    ]
    assert all(each.get("job_id", 0) < result["job_id"] for each in results), f"an id is used again: {result}"


def check_upkeep(line: Line) -> None:
    line.run("stockade gc")
    empty = line.run("find ~/.local/state/stockade/workspaces -name session.json -size 0 -path '*/default/*'")
    assert not empty, f"it no longer says whose it is: {empty}"
    assert "panic" not in line.attempt("cat ~/.local/state/stockade/diagnostics*").out


def check(machine: Machine, pieces: list[Piece], findings: Counter[str]) -> int:
    """Returns how many checks have failed."""
    line, failures = machine.lines[0], 0
    checks = [("The state", lambda: check_state(line, pieces))]
    checks += [(f"{type(each).__name__} {each.name}", lambda each=each: each.check(line)) for each in pieces]
    for name, run in [*checks, ("Upkeep", lambda: check_upkeep(line))]:
        try:
            if found := run():
                findings[f"{name.split()[0]}: {found}"] += 1
        except AssertionError:
            failures += 1
            print(f"FAILED: {name}\n{traceback.format_exc(limit=-2):.3000}", flush=True)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has vmlinuz and initrd")
    parser.add_argument("--cuts", type=int, required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--answers", type=int, help="cut after so many, with all lines at work")
    parser.add_argument("--with-checks", action="store_true", help="run `checks` in the first boot")
    parser.add_argument("--ignore-syncs", action="store_true", help="show that the checks can fail")
    names = sorted({kind.__name__ for kind in KINDS})
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="kinds of work")
    options = parser.parse_args()
    chosen = [kind for kind in KINDS if kind.__name__ in options.only]

    print(f"{options.cuts} power cuts, seed {options.seed}", flush=True)
    random, findings, failures, cuts, acknowledged = Random(options.seed), Counter[str](), 0, 0, 0
    while cuts < options.cuts:
        new_disk(options.folder)
        pieces: list[Piece] = []
        last = min(options.cuts, cuts + CUTS_PER_DISK)
        while True:
            variables = disk_settings(random) | {"IGNORE_SYNCS": "1" * options.ignore_syncs}
            with_checks = options.with_checks and cuts == 0
            machine = Machine(options.folder, variables | {"WITH_CHECKS": "1" * with_checks})
            try:
                machine.await_boot()
                if with_checks:
                    print(console := machine.console.read_text(errors="replace"), flush=True)
                    failures += "All checks have passed" not in console
                failures += check(machine, pieces, findings) if pieces else 0
                if cuts == last:
                    break
                cuts += 1
                pieces = work_until_cut(machine, chosen, Random(random.random()), cuts, options.answers)
                acknowledged += sum(len(piece.acknowledged) for piece in pieces)
                print(f"cut {cuts}: {len(pieces)} pieces of work, {variables['MOUNT_OPTIONS']}", flush=True)
            except PowerCut:
                sys.exit(f"The machine stopped by itself:\n{machine.console.read_text(errors='replace')}")
            finally:
                machine.cut_power()
    print(*(f"{count:6} {finding}" for finding, count in sorted(findings.items())), sep="\n")
    print(f"{cuts} cuts, {acknowledged} acknowledgements, {failures} failed checks")
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
