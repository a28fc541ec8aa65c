"""Follows the guide, each recipe and the README's transcripts, and checks the output that they show.

Start it through tests/network/run, which leaves it no host but the stand-ins.
"""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from .pages import FOLLOWED, blocks, fenced, names_a_host
from .place import REPOSITORY
from .reader import Reader
from .stand_ins import StandIns

IMAGES = os.environ.get("STOCKADE_TEST_IMAGES")
RECIPES_PAGE = (REPOSITORY / "docs/recipes.md").read_text()
RECIPES = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", RECIPES_PAGE, re.M))


def method_for(title):
    return "test_" + title.lower().replace(" ", "_")


class Walkthrough(Reader):
    @classmethod
    def setUpClass(cls):
        # An ordinary user may be unable to enter the checkout.
        shared = Path(cls.enterClassContext(tempfile.TemporaryDirectory(dir="/var/tmp")))
        shared.chmod(0o755)
        cls.programs = shared / "bin"
        cls.programs.mkdir()
        try:
            os.link(os.environ["STOCKADE_TEST_BINARY"], cls.programs / "stockade")
        except OSError:
            shutil.copy(os.environ["STOCKADE_TEST_BINARY"], cls.programs / "stockade")
        cls.hosts = StandIns(shared, cls.addClassCleanup)

    def setUp(self):
        self.enter(f"{self.programs}:/usr/bin:/bin:{Path(shutil.which('node')).parent}")
        self.workspace = self.home / "src/shop"
        self.workspace.mkdir(parents=True)
        for variable in ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]:
            self.env[variable] = str(self.hosts.authority)
        self.hosts.requests.clear()


class Pages(Walkthrough):
    def test_the_guide(self):
        self.hosts.files["example.com/"] = b"<title>Example Domain</title>\n"
        self.workspace.rmdir()
        self.workspace = self.home
        self.open_shell()
        self.follow((REPOSITORY / "docs/guide.md").read_text())
        self.assertEqual([path.name for path in self.home.glob("src/shop/[!.]*")], ["stock.csv"])
        self.assertTrue((self.home / "backups/stock.csv").exists())

    def test_the_readme(self):
        (self.workspace / "notes.txt").write_text("kept\n")
        self.open_shell()
        self.assert_transcript("".join(text for page, text in blocks("console") if page == "README.md"))
        self.assertEqual((self.workspace / "notes.txt").read_text(), "kept\nmore\n")

    def test_transcripts_that_name_a_host(self):
        found = [text for page, text in blocks("console") if page not in FOLLOWED and names_a_host(text)]
        self.assertTrue(found)
        for text in found:
            with self.subTest(text=text):
                self.setUp()
                self.open_shell()
                self.assert_transcript(text)

    def test_a_wrong_transcript_would_be_noticed(self):
        self.open_shell()
        self.assert_transcript("$ seq 3\n1\n...\n$ echo took 7 ms\ntook 1.5 s\n")
        for wrong in ["$ seq 2\n1\n", "$ seq 2\n...\n3\n", "$ echo 1\n", "$ true\n1\n", "$ false\n...\n"]:
            self.assertRaises(AssertionError, self.assert_transcript, wrong)


class Recipes(Walkthrough):
    def follow_recipe(self):
        self.open_shell()
        self.follow(
            next(text for title, text in RECIPES.items() if method_for(title) == self._testMethodName)
        )

    def test_each_recipe_has_a_test(self):
        self.assertLessEqual(set(map(method_for, RECIPES)), set(dir(self)))
        self.assertEqual(fenced("".join(RECIPES.values())), fenced(RECIPES_PAGE))

    def test_databases(self):
        self.env["PATH"] += f":{max(Path('/usr/lib/postgresql').glob('*/bin'))}"
        self.follow_recipe()

    def test_browsers(self):
        self.follow_recipe()
        self.assertEqual((self.workspace / "shop.png").read_bytes()[:4], b"\x89PNG")

    def test_global_tools(self):
        self.hosts.publish_npm_tool("prettier", "3.6.2")
        (self.home / ".npmrc").write_text("registry=https://npm.example.com\nupdate-notifier=false\n")
        self.follow_recipe()
        self.assertFalse((self.home / ".local/bin/prettier").exists())

    def test_parallel_agents(self):
        # It stands in for the agent, and writes the file that its prompt ends with.
        agent = self.programs / "claude"
        agent.write_text('#!/bin/bash\nprompt=${!#}\necho "$prompt" >"${prompt##* }"\n')
        agent.chmod(0o755)
        self.env["ANTHROPIC_API_KEY"] = "a-key-that-opens-nothing"
        self.follow_recipe()
        self.assertEqual(sorted(os.listdir(self.workspace)), ["README.md", "test_stock.py"])

    @unittest.skipUnless(IMAGES, "only root can build the image")
    def test_images(self):
        self.hosts.publish_debian_image(Path(IMAGES) / "debian", "13")
        self.hosts.publish_debian_tool("hello", "Hello, world!")
        self.follow_recipe()

    def test_tokens(self):
        self.hosts.files["api.example.com/orders"] = b'{"orders": []}\n'
        self.env["SHOP_TOKEN"] = "a-token-for-the-stand-in"
        self.follow_recipe()
        allowed = ("GET", "api.example.com/orders", f"Bearer {self.env['SHOP_TOKEN']}")
        self.assertEqual(set(self.hosts.requests), {allowed})

    def test_ci(self):
        (self.workspace / "Makefile").write_text("test:\n\ttest ! -e ~/ci.log && echo passed >report.txt\n")
        # The recipe hides what else the home has.
        (self.home / "ci.log").touch()
        self.follow_recipe()
        self.assertIn("+passed\n", (self.home / "changes.patch").read_text())
