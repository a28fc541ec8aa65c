"""Prints the benchmark's rows for the Python SDK. Usage: sdk.py SAMPLES IMAGE PODMAN_RUN..."""

import asyncio
import filecmp
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from stockade import AsyncSandbox, Sandbox

SAMPLES, IMAGE, PODMAN_RUN = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
SCRIPT = "echo hello"
AT_ONCE = 200
Subject = Callable[[], str]


def compare(names: tuple[str, str], sides: tuple[Subject, Subject], samples: int, in_a_row: int = 1) -> None:
    """The sides take turns. Single samples have a pause before them, as an agent's calls do."""
    times: tuple[list[float], list[float]] = ([], [])
    while len(times[0]) < samples:
        for side, taken in zip(sides, times, strict=True):
            for _ in range(in_a_row):
                time.sleep(0.02 * (in_a_row == 1))
                started = time.perf_counter()
                said = side()
                taken.append((time.perf_counter() - started) * 1000)
                assert said == "hello\n", said
    ours, baseline = map(median, times)
    print(f"| {names[0]} | {ours:.2f} ms | {baseline:.2f} ms, {names[1]} | {ours / baseline:.2f}× |")


def outside(*before: str) -> Subject:
    command = [*before, "bash", "-c", SCRIPT]
    return lambda: subprocess.run(command, capture_output=True, text=True, check=True).stdout


def calls() -> None:
    with Sandbox(workspace=".") as box:
        sides = (lambda: box.exec(SCRIPT).stdout), outside()
        compare(("`exec` of `echo`, 20 ms between calls", "`subprocess.run`"), sides, SAMPLES)
        compare(("The same, back to back", "`subprocess.run`"), sides, SAMPLES, 20)


def sessions() -> None:
    def once() -> str:
        with Sandbox(image=IMAGE) as box:
            return box.exec(SCRIPT).stdout

    sides, samples = (once, outside(*PODMAN_RUN)), SAMPLES // 10 + 1
    with Sandbox(image=IMAGE):
        compare(("Making, using and dropping an image session", "`podman run --rm`"), sides, samples)
    compare(("The same, with the server's start and end", "`podman run --rm`"), sides, samples)


def peak_mebibytes() -> tuple[float, float]:
    """This process's, and that of its only child, the server."""
    (server,) = (
        pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()
    )
    peak = Path(f"/proc/{server}/status").read_text().partition("VmHWM:")[2].split()[0]
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, int(peak) / 1024


def large_file() -> None:
    with open("../sent", "wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(256))
    with Sandbox(workspace=".") as box:
        box.write_bytes("/tmp/small", b"")
        before, started = peak_mebibytes(), time.perf_counter()
        box.upload("../sent", "large")
        box.download("large", "../received")
        taken, after = time.perf_counter() - started, peak_mebibytes()
        box.remove("large")
    assert filecmp.cmp("../sent", "../received", shallow=False)
    python, server = (f"{one:.0f} to {other:.0f} MiB" for one, other in zip(before, after, strict=True))
    print(f"| A file of 256 MiB, in and out | {taken * 1000:.0f} ms | | |")
    print(f"| Peak resident memory, before and after it | Python {python}, server {server} | | |")


async def many() -> None:
    all_open = asyncio.Barrier(AT_ONCE)

    async def one(number: int) -> None:
        async with AsyncSandbox(image=IMAGE) as box:
            await box.write_text("number", str(number))
            await all_open.wait()
            assert (await box.exec("echo $(($(cat number) ** 2))")).stdout == f"{number**2}\n"
            await all_open.wait()

    started = time.perf_counter()
    await asyncio.gather(*map(one, range(AT_ONCE)))
    print(f"| {AT_ONCE} image sandboxes at once | all right, in {time.perf_counter() - started:.1f} s | | |")


large_file()
calls()
sessions()
asyncio.run(many())
