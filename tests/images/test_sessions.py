"""Image sessions on real images, as each kind of user."""

import http.server
import os
import re
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import Layout, Machine, built, entry, podman_run, reachable, run, tar

PROJECT = {
    "add.c": """#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) { printf("%d\\n", atoi(words[1]) + atoi(words[2])); }
""",
    "Makefile": "add: add.c\n\tgcc -o add add.c\n",
    # Every fork serves the same port, and finds only its own number there.
    "test.sh": """set -e
make --question
su -s /bin/sh redis -c 'cd /var/lib/redis && redis-server --daemonize yes' >/dev/null
until redis-cli ping >/dev/null 2>&1; do sleep 0.05; done
redis-cli incrby sum "$(./add "$1" 100)" | tee result
redis-cli shutdown save
stat -c %U /var/lib/redis/dump.rdb
""",
}

FETCH = r"""#include <netdb.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **words) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    char reply[13] = "";
    if (getaddrinfo(words[1], words[2], &hints, &found)) return 2;
    int server = socket(found->ai_family, SOCK_STREAM, 0);
    if (connect(server, found->ai_addr, found->ai_addrlen)) return 3;
    dprintf(server, "HEAD / HTTP/1.0\r\n\r\n");
    return recv(server, reply, 12, MSG_WAITALL) < 0 || puts(reply) < 0;
}
"""


class Sessions(unittest.TestCase):
    def machine(self, user):
        machine = Machine(self, user)
        self.addCleanup(self.drop_all, machine)
        return machine

    def drop_all(self, machine):
        names = [each["name"] for each in machine.json("sessions")["sessions"]]
        self.assertEqual(machine.json("drop", "--force", *names)["notes"], [])
        self.assertEqual(list((machine.state / "images/roots").iterdir()), [])

    def output(self, machine, script, *flags):
        done = machine.stockade(*flags, "run", "-c", script)
        self.assertEqual(done.returncode, 0, done)
        return done.stdout

    def install_build_commit_fork_and_test(self, user, image):
        machine = self.machine(user)
        for name, text in PROJECT.items():
            machine.write(machine.workspace / name, text)
        sources = self.output(machine, "cat $(find /etc/apt/sources.list* -type f)", "--image", image)
        machine.json("allow", *{f"net:{host}" for host in re.findall(r"^[^#]*://([^/\s]+)", sources, re.M)})
        install = "apt-get install -qq --no-install-recommends gcc libc6-dev make redis-server"
        self.output(
            machine, f"apt-get update -qq && {install} && apt-get clean && rm -r /var/lib/apt/lists/*"
        )
        self.assertEqual(self.output(machine, "make --silent && ./add 1 2"), "3\n")
        machine.json("image", "commit", "tools")

        forks = [f"fork-{number}" for number in range(10)]
        machine.json("--session", "committed", "--image", "tools", "fork", *forks)
        with ThreadPoolExecutor(len(forks)) as pool:
            printed = pool.map(
                lambda fork: self.output(machine, f"sh test.sh {fork[-1]}", "--session", fork), forks
            )
            owner = "redis" if user == "subordinate" else "root"
            self.assertEqual(list(printed), [f"{100 + number}\n{owner}\n" for number in range(10)])

        # Outside the workspace and the state folder, nothing has come to belong to this user or its ids.
        uid = machine.account.pw_uid
        is_theirs = [
            "(",
            "-uid",
            uid,
            *(["-o", "-uid", "+2999999", "-uid", "-3065536"] * (owner == "redis")),
            ")",
        ]
        places = ["/tmp", "/dev/shm", "/etc", "/var/lib", "/var/cache", machine.folder]
        found = run(
            "find",
            *places,
            "-ignore_readdir_race",
            "-path",
            machine.state,
            "-prune",
            "-o",
            *is_theirs,
            "-print",
        )
        expected = [
            machine.folder,
            machine.home,
            machine.workspace,
            *(machine.workspace / name for name in [*PROJECT, "add"]),
        ]
        self.assertEqual(sorted(map(Path, found.split())), sorted(expected))
        return machine.json("image", "export", "tools", machine.folder / "exported")["layout"]

    def test_an_ordinary_user_installs_builds_commits_forks_and_tests(self):
        image = built("debian")
        reachable(os.environ["STOCKADE_TEST_BINARY"])
        with ThreadPoolExecutor() as pool:
            work = self.install_build_commit_fork_and_test
            _, exported = pool.map(work, ["single", "subordinate"], [image] * 2)
        script = "gcc -dumpmachine >/dev/null && stat -c %U /var/lib/redis"
        self.assertEqual(podman_run(self, exported, "sh", "-c", script), "redis\n")

    def test_the_end_to_end_tests_pass_with_subordinate_ids(self):
        machine = Machine(self, "subordinate")
        environment = {
            "PATH": "/usr/bin:/bin",
            "STOCKADE_TEST_BINARY": machine.binary,
            "STOCKADE_TEST_FOLDER": machine.home,
        }
        self.assertIn("`su` are real", machine.json("--image", built("busybox"), "status")["text"])
        self.addCleanup(self.drop_all, machine)
        account = {"user": machine.account.pw_uid, "group": machine.account.pw_gid, "extra_groups": []}
        printed = run(
            reachable(os.environ["STOCKADE_TEST_E2E"]),
            "image_sessions::",
            env=environment,
            cwd="/",
            **account,
        )
        self.assertRegex(printed, r"ok\. \d\d+ passed")

    def test_with_bash_there_are_contexts_and_pipelines_are_followed(self):
        machine = self.machine("root")
        call = ["--image", built("debian"), "call", "exec_command"]
        machine.json(*call, '{"cmd": "cd /etc/apt; export KEPT=1", "context": "a"}')
        result = machine.json(*call, '{"cmd": "pwd; echo $KEPT; (exit 4) | cat", "context": "a"}')
        self.assertEqual((result["stdout"], result["exit_code"]), ("/etc/apt\n1\n", 4))

    def test_a_program_on_musl_looks_names_up_through_the_gate(self):
        machine = self.machine("single")
        run("musl-gcc", "-x", "c", "-o", machine.folder / "fetch", "-", input=FETCH)
        loader = next(Path("/lib").glob("ld-musl-*.so.1"))
        files = {"bin/fetch": machine.folder / "fetch", f"lib/{loader.name}": loader}
        layout = Layout(self)
        image = layout.tag(
            layout.image([tar(entry(name, path.read_bytes(), mode=0o755) for name, path in files.items())])
        )

        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        for host in ["intranet", "wiki.intranet.test"]:
            flags = ["--image", image, "--allow", f"net:{host}:{server.server_port}"]
            self.assertEqual(
                self.output(machine, f"fetch {host} {server.server_port}", *flags), "HTTP/1.0 501\n"
            )
