"""Runs or parses every fenced block in the docs, and every example in --help. Rust blocks are doctests.

Python and TypeScript are run by test_install.py, or for the frameworks by tests/sdk/frameworks.
The guide, the recipes and the README's transcripts are run by test_walkthroughs.py.
"""

import json
import os
import re
import shutil
from pathlib import Path

import tomllib

from .pages import FOLLOWED, PAGES, WALKTHROUGHS, blocks, fenced, name, names_a_host
from .place import REPOSITORY, Place

BINARY = os.environ["STOCKADE_TEST_BINARY"]

# No program can be found, so nothing runs but this. With its state in its workspace, Stockade stops once it
# has parsed its arguments.
ONLY_PARSE = """
stockade() { echo "called: $*" >&9; STOCKADE_STATE_DIR=$PWD/state "$BINARY" "$@" </dev/null 2>&9; return 0; }
command_not_found_handle() {
    local program=$1
    while [ $# -gt 0 ] && [ "$1" != -- ]; do shift; done
    shift || return 0
    if [ "$program" = cargo ]; then stockade "$@"; else "$@"; fi
}
cd() { :; }
exec 9>&1
"""


class Docs(Place):
    def setUp(self):
        self.enter(f"{Path(BINARY).parent}:/usr/bin:/bin")

    def assert_parses(self, script):
        self.succeed("bash", "-n", input=script)
        (self.home / ".local/share/bash-completion/completions").mkdir(parents=True, exist_ok=True)
        env = {**self.env, "PATH": "/nonexistent", "BINARY": BINARY}
        printed = self.run_here(shutil.which("bash"), "-c", f"{ONLY_PARSE}{script}\nwait", env=env).stdout
        self.assertNotIn("error:", printed)
        written = re.findall(r"^[^#\n]*?(?<![\w/-])stockade (?!http| )", script, re.M)
        self.assertGreaterEqual(printed.count("called: "), len(written), printed)

    def test_a_wrong_command_would_be_noticed(self):
        for script in ["stockade ps --none", "stockade logs", 'curl "$(stockade store link x)"']:
            self.assertRaises(AssertionError, self.assert_parses, script)

    def test_no_block_escapes_the_tests(self):
        library = (REPOSITORY / "crates/stockade/src/lib.rs").read_text()
        for page in PAGES:
            with self.subTest(page=name(page)):
                markdown = page.read_text()
                languages = [language for language, _ in fenced(markdown)]
                known = {"sh", "console", "toml", "json", "text", "python", "ts"}
                if f'include_str!("../../../docs/{name(page)}")' in library:
                    known.add("rust")
                self.assertLessEqual(set(languages), known)
                # One that is indented, quoted or fenced otherwise would not be found.
                self.assertEqual(len(re.findall(r"^[\s>]*(?:```|~~~)", markdown, re.M)), 2 * len(languages))

    def test_commands_in_plain_text_parse(self):
        for page, text in blocks("text"):
            with self.subTest(page=page, text=text):
                self.assertNotRegex(text, r"(?m)^\$ ", "A transcript belongs in a `console` block")
                if found := re.findall(r"(?:^|: +)(stockade [a-z-].*)", text, re.M):
                    self.assert_parses("\n".join(found))

    def test_shell_blocks_parse(self):
        for page, text in blocks("sh"):
            if page in WALKTHROUGHS:
                continue
            with self.subTest(page=page, text=text):
                self.assert_parses(text)

    def test_help_examples_parse(self):
        verbs = re.findall(r"^  (\w+)  ", self.succeed(BINARY, "--help").split("Options:")[0], re.M)
        pages = [self.succeed(BINARY, "help", *verb) for verb in [[], *([verb] for verb in verbs)]]
        examples = re.findall(r"^Examples?:\n((?:  .*\n)+)", "".join(pages), re.M)
        self.assertGreater(len(examples), 15)
        for text in examples:
            with self.subTest(text=text):
                self.assert_parses(text)

    def test_the_stores_first_steps_run(self):
        text = next(text for page, text in blocks("sh") if page == "store.md")
        self.assertTrue(self.succeed("bash", "-ec", text).endswith("1 storage/inputs/users.csv\n"))

    def test_the_first_steps_with_forks_run(self):
        text = next(text for page, text in blocks("sh") if page == "forks.md")
        self.assertTrue(self.succeed("bash", "-ec", text).endswith("\nby one\n"))

    def test_the_apis_first_steps_run(self):
        text = next(text for page, text in blocks("sh") if page == "api.md")
        printed = self.succeed("bash", "-ec", text)
        self.assertIn('"data":"aGVsbG8="', printed)
        self.assertNotIn('"error"', printed)

    def test_transcripts_are_what_is_printed(self):
        for page, text in blocks("console"):
            if page in FOLLOWED or names_a_host(text):
                continue
            command, expected = text.removeprefix("$ ").split("\n", 1)
            with self.subTest(page=page):
                self.setUp()
                (self.workspace / "notes.txt").write_text("notes")
                printed = self.run_here("bash", "-c", command).stdout
                self.assertEqual(*(re.sub(r"[\d.]+ m?s\)", "", each) for each in (printed, expected)))

    def test_settings_are_accepted(self):
        for page, text in blocks("toml"):
            with self.subTest(page=page, text=text):
                settings, file = tomllib.loads(text), self.home / "block.toml"
                # Commented lines are examples too.
                file.write_text(re.sub(r"^# (\w+ = )", r"\1", text, flags=re.M))
                if "steps" in settings:
                    self.succeed(BINARY, "flow", "check", file)
                else:
                    self.succeed(BINARY, "--config", file, "check", "-c", "true")

    def test_client_settings_start_the_server(self):
        for page, text in blocks("json"):
            with self.subTest(page=page, text=text):
                for server in json.loads(text).get("mcpServers", {}).values():
                    arguments = [
                        word.replace("${workspaceFolder}", str(self.workspace)) for word in server["args"]
                    ]
                    self.assert_serves(server["command"], *arguments)

    def test_the_readme_lists_every_page(self):
        index = (REPOSITORY / "README.md").read_text().split("## Documentation")[1]
        self.assertEqual(set(re.findall(r"\]\(docs/([^)#]*)\)", index)), set(map(name, PAGES[1:])))

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
                with self.subTest(page=name(page), file=file, anchor=anchor):
                    target = page.parent / file if file else page
                    self.assertTrue(target.exists())
                    titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
                    self.assertIn(
                        anchor, [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
                    )
