"""Many items on three workers, while workers are killed and Temporal is restarted.

Usage: campaign.py ITEMS SEED
"""

import random
import signal
import sys
import time
import uuid

from machines import Fleet, User, over_items
from services import wait_for

# In dollars. An item takes two requests, which cost a little over half of this.
BUDGET_FOR_AN_ITEM = 0.006
FAULTS = ["kill", "restart", "kill", "terminate", "freeze"]


def campaign(fleet, workers, items, faults, seed):
    """Returns the report, once it has checked it."""
    user, choice = User(fleet), random.Random(seed)

    # Each try writes a file of its own, so a second one that was merged would show.
    def script(prompt, results, _):
        if not results:
            return "exec_command", {
                "cmd": f"mkdir -p out; echo {prompt} | tee out/{prompt}.{uuid.uuid4().hex}"
            }
        time.sleep(0.05)
        return prompt

    fleet.model.play(script)
    budget = round(BUDGET_FOR_AN_ITEM * items + 0.1, 4)
    user.write_flow(
        over_items(items, "prompt = '{{item}}'\ntools = ['exec_command']"),
        f"budget_usd = {budget}\nparallel = 16",
    )
    following = user.submit("--worker-timeout", "5s")
    for number, fault in enumerate(faults, 1):
        due = 2 * items * number // (len(faults) + 1)
        wait_for(
            "progress", lambda due=due: len(fleet.model.requests) >= due or following.poll() is not None, 600
        )
        assert following.poll() is None, user.said()[-2000:]
        worker = choice.choice(workers)
        if fault == "restart":
            fleet.temporal.kill()
            fleet.temporal.start()
        elif fault == "freeze":
            # It wakes believing that it still has its tasks.
            worker.process.send_signal(signal.SIGSTOP)
            time.sleep(8)
            worker.process.send_signal(signal.SIGCONT)
        else:
            worker.stop(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
            worker.start()
            worker.await_start()
    report = user.result(following, 120 + items)

    expected = [str(item) for item in range(1, items + 1)]
    assert report["status"] == "completed", str(report)[:3000]
    assert report["steps"][1]["data"] == expected
    assert user.shell("cat out/* | sort -n").split() == expected
    assert fleet.model.billed <= round(report["cost_usd"] * 1e6) <= budget * 1e6, (
        fleet.model.billed,
        report["cost_usd"],
    )
    assert user.forks() == []
    return report | {"budget": budget}


if __name__ == "__main__":
    items, seed = map(int, sys.argv[1:])
    fleet, started = Fleet(), time.monotonic()
    try:
        report = campaign(fleet, fleet.add_workers(3), items, FAULTS * 2, seed)
        lengths = [
            int(each["historyLength"])
            for each in fleet.temporal.executions(report["run"])
            if "historyLength" in each
        ]
    finally:
        fleet.close()
    print(f"{items} items in {time.monotonic() - started:.0f} s, each once. Faults: {' '.join(FAULTS * 2)}.")
    print(f"Requests: {len(fleet.model.requests)}. Events in each history: {lengths}.")
    print(f"Billed ${fleet.model.billed / 1e6}, counted ${report['cost_usd']}, budget ${report['budget']}.")
