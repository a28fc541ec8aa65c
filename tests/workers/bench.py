"""The benchmark's rows for workers."""

import hashlib
import os
import statistics
import time

from machines import Fleet, User, over_items

SLOTS, ITEMS_FOR_A_SLOT, ROUNDS, FILES = 2, 12, 2, 1000


def items_a_minute(fleet, queue, workers):
    """From the command's start to its end, with the results merged."""
    user, items = User(fleet), ITEMS_FOR_A_SLOT * SLOTS * workers
    user.write_flow(over_items(items, "prompt = '{{item}}'"), "budget_usd = 10\nparallel = 16")
    started = time.monotonic()
    assert user.run("--queue", queue)["status"] == "completed"
    return 60 * items / (time.monotonic() - started)


def fetches(fleet):
    """Of the workspace's files by one worker, in a first step and in a second."""
    user, contents, counts = User(fleet), [os.urandom(4096) for _ in range(FILES)], []
    for number, content in enumerate(contents):
        (user.workspace / str(number)).write_bytes(content)
    names = {hashlib.sha256(content).hexdigest() for content in contents}

    def count(*_):
        counts.append(sum(verb == "GET" and name in names for _, verb, name in fleet.relay.requests))
        return "ok"

    fleet.model.play(count)
    user.write_flow("[[steps]]\nname = 'a'\nprompt = 'a'\n[[steps]]\nname = 'b'\nprompt = 'b'\nneeds = ['a']")
    for _ in range(2):
        assert user.run("--queue", "one")["status"] == "completed"
    return counts[0], counts[1] - counts[0], counts[3] - counts[1]


fleet = Fleet()
try:
    for queue, count in [("one", 1), ("three", 3)]:
        fleet.add_workers(count, "--queue", queue, "--slots", str(SLOTS))
    fleet.model.play(lambda prompt, *_: time.sleep(1) or prompt)
    # Servers that have just started are slow, which would count against whichever side went first.
    first, *rounds = [
        (items_a_minute(fleet, "three", 3), items_a_minute(fleet, "one", 1)) for _ in range(1 + ROUNDS)
    ]
    print(
        f"| The first round, on new servers | {first[0]:.0f} | {first[1]:.0f} | {first[0] / first[1]:.2f}× |"
    )
    three, one = map(statistics.mean, zip(*rounds, strict=True))
    print(f"| Items a minute, three workers against one | {three:.0f} | {one:.0f} | {three / one:.2f}× |")
    first, second, later = fetches(fleet)
    print(f"| Files fetched by a second step, against the first | {second} | {first} | |")
    print(f"| Files fetched by a second run, against the first | {later} | {first} | |")
finally:
    fleet.close()
