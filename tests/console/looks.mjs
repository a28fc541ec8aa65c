// With SCREENSHOTS set to a folder, this leaves pictures there.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { faults, gone, isFirefox, open, page, runFlow, see, violations } from "./support.mjs";

test("every view fits wide and narrow screens, and can be read in light and dark", async (context) => {
  const place = await open(context);
  const { exec, shell, cwd } = place;
  const step = (name, more = "") => `name = "${name}"\nprompt = "sleep 0.1"\ntools = ["exec_command"]\n${more}`;
  await runFlow(context, place, [step("survey"), step("fix", 'needs = ["survey"]\nverify = ["contains: fixed"]')]);
  writeFileSync(join(cwd, "prices.py"), "def total(prices, discount):\n    return sum(prices) - discount\n");
  const check = "from prices import total\nimport unittest\nclass Total(unittest.TestCase):\n  def test_discount(self): self.assertEqual(total([5], 2), 3)\n";
  writeFileSync(join(cwd, "test_prices.py"), `${check}  def test_never_negative(self): self.assertEqual(total([1], 2), 0)\n`);
  shell("stockade fork clamp refuse");
  exec("sed -i 's/return \\(.*\\)/return max(\\1, 0)/' prices.py", "clamp");
  exec("sed -i 's/return/assert discount <= sum(prices)\\n    return/' prices.py", "refuse");
  exec("for n in 30 31 32 33 34 35 36 37 41 42 43 44 45 46 2; do printf '\\033[%smcolour\\033[m ' $n; done; echo a >notes", "flow");
  exec({ cmd: "python3 -u -m http.server 8000", background: true, wait_for_port: 8000 });
  exec("python3 -B -m unittest -v");
  exec({ cmd: "git push origin fix-discount", permissions: ["net:git.example.com:22"], justification: "The tests pass, so the fix is ready for review." }, "clamp");

  context.after(() => Promise.all([page.setViewportSize({ width: 1280, height: 900 }), page.emulateMedia({ colorScheme: "light" })]));
  const views = [
    ["jobs", "session=default", ".failure"],
    ["colours", "session=flow", ".line .cyan"],
    ["changes", "session=clamp&tab=changes", "#change .diff"],
    ["forks", "session=default&tab=forks", "#fork-files .diff + .diff"],
    ["runs", "view=runs", ".lane .bad"],
    ["sandbox", "view=sandbox", "#status li"],
  ];
  // Firefox cannot be told to switch. The other tests check light.
  for (const [colorScheme, width] of isFirefox ? [["light", 360]] : [["light", 1280], ["dark", 360]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    for (const [name, hash, ready] of views) {
      await page.evaluate((hash) => (location.hash = hash), hash);
      await see(ready);
      const clipped = await page.evaluate(() => [document.documentElement, ...document.querySelectorAll(".card:not(#comparison)")].filter((node) => node.scrollWidth > node.clientWidth).map((node) => node.id || node.className));
      assert.deepEqual(clipped, [], name);
      if (!isFirefox && (colorScheme === "dark" || name === "colours")) assert.deepEqual(await violations(), [], name);
      if (process.env.SCREENSHOTS) await photograph(`${name}-${colorScheme}`, cwd);
    }
  }
  await page.evaluate(() => document.querySelector("#sandbox-view").append(document.createElement("button")));
  assert.match(String(await violations()), /button-name/);
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")), /Trusted|CSP/);
  await page.goto("about:blank");
  faults.length = 0;
});

// It shows a project's path in place of the scratch folder's, until the page next draws itself.
async function photograph(name, cwd) {
  await gone(".settling");
  await page.waitForResponse(/overview/);
  await page.evaluate(() => new Promise((resolve) => setTimeout(resolve, 200)));
  await page.evaluate((cwd) => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) texts.currentNode.data = texts.currentNode.data.replaceAll(cwd, "/srv/shop");
  }, cwd);
  await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
}
