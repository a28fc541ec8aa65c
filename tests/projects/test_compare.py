"""The scoreboard's judgement, on scripted outcomes."""

import unittest

from catalog import Step
from compare import Comparison, expect, follow
from counts import count
from programs import BoardError
from sides import Outcome

STEPS = [Step("pytest", counts="pytest")]
PASSED = Outcome("exit 0", "== 3 passed in 0.1s ==")


def judge(*inside: Outcome) -> Comparison:
    outcomes = iter(inside)
    return follow(STEPS, expect(STEPS, lambda _: PASSED), lambda *_: next(outcomes))


def denied(grant: str) -> Outcome:
    return Outcome("exit 1", "", [grant])


class Judgement(unittest.TestCase):
    def test_hosts_are_learned_one_after_another(self) -> None:
        result = judge(denied("net:a.test"), denied("net:b.test"), PASSED)
        self.assertEqual((result.verdict, result.grants), ("same", ["net:a.test", "net:b.test"]))

    def test_any_other_grant_misses_the_target(self) -> None:
        self.assertEqual(judge(denied("net:a.test"), denied("write:/x"), PASSED).verdict, "granted")

    def test_a_grant_that_does_not_help_is_a_difference(self) -> None:
        self.assertEqual(judge(denied("net:a.test"), denied("net:a.test")).verdict, "differs")

    def test_a_silent_skip_is_a_difference(self) -> None:
        self.assertEqual(judge(Outcome("exit 0", "== 2 passed, 1 skipped in 0.1s ==")).verdict, "differs")

    def test_a_failure_outside_is_an_error(self) -> None:
        self.assertRaises(BoardError, expect, STEPS, lambda _: Outcome("exit 1", PASSED.output))

    def test_no_passing_test_outside_is_an_error(self) -> None:
        for output in ["", "== 3 skipped in 0.1s =="]:
            with self.subTest(output), self.assertRaises(BoardError):
                expect(STEPS, {"pytest": Outcome("exit 0", output)}.__getitem__)

    def test_counts_add_up_over_test_programs(self) -> None:
        output = "ok. 2 passed; 0 failed; 1 ignored;\nok. \x1b[32m3\x1b[0m passed; 0 failed; 0 ignored;"
        self.assertEqual(count("cargo", output), {"passed": 5, "ignored": 1})
