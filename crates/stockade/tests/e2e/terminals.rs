//! Interactive programs, through the tools alone.

use serde_json::{Value, json};

use crate::support::*;

/// Job 1 of a session, on a terminal.
struct Terminal {
    server: Server,
    first: Value,
}

impl Terminal {
    #[track_caller]
    fn start(scratch: &Scratch, script: &str) -> Self {
        let mut server = Server::start(scratch);
        let first = server.call("exec_command", json!({"cmd": script, "tty": true, "yield_time_ms": 60_000}));
        assert_fields(&first, json!({"status": "running", "waiting_for_input": true}));
        Self { server, first }
    }

    fn send(&mut self, chars: &str) -> Value {
        self.server.call("write_stdin", json!({"job_id": 1, "chars": chars, "yield_time_ms": 60_000}))
    }

    /// Types, and returns what was printed up to the next prompt.
    #[track_caller]
    fn answer(&mut self, chars: &str) -> String {
        let result = self.send(chars);
        assert_fields(&result, json!({"status": "running", "waiting_for_input": true}));
        (&result["stdout"]).text()
    }

    fn finish(&mut self, chars: &str, eof: bool) -> Value {
        self.server
            .call("write_stdin", json!({"job_id": 1, "chars": chars, "eof": eof, "wait_mode": "completion"}))
    }
}

#[test]
fn a_terminal_is_real_and_its_output_is_stdout() {
    for mode in MODES {
        let script = "test -t 0 -a -t 1 -a -t 2 && stty size </dev/tty; echo $TERM >&2; tty | cut -c-9; ls -1 /proc/self/fd | wc -l";
        let result =
            Scratch::new().call_with(&["--mode", mode], "exec_command", json!({"cmd": script, "tty": true}));
        assert_fields(
            &result,
            json!({"status": "completed", "stdout": "40 120\nxterm-256color\n/dev/pts/\n4\n", "stderr": null}),
        );
    }
}

#[test]
fn python_comes_back_at_each_prompt() {
    for mode in ["workspace", "full-access"] {
        let scratch = Scratch::new();
        scratch.configure(&format!("mode = '{mode}'"));
        let mut python = Terminal::start(&scratch, "python3 -q");
        assert_eq!(python.first["stdout"], ">>> ");
        assert_eq!(python.answer("def twice(n):\n"), "def twice(n):\n... ");
        assert!(python.answer("    return 2 * n\n\ntwice(21)\n").ends_with("\n42\n>>> "));
        assert!(python.answer("import time; time.sleep(0.3); 'late'\n").ends_with("\n'late'\n>>> "));
        assert_eq!(python.answer("input('name? ')\n"), "input('name? ')\nname? ");
        assert_eq!(python.answer("Ada\n"), "Ada\n'Ada'\n>>> ");
        let long = format!("len('{}')", "x".repeat(300));
        assert_eq!(python.answer(&format!("{long}\n")), format!("{long}\n300\n>>> "));

        let endless = json!({"job_id": 1, "chars": "print('begun'); time.sleep(600)\n", "wait_for": "begun"});
        assert_fields(
            &python.server.call("write_stdin", endless),
            json!({"matched": true, "waiting_for_input": null}),
        );
        assert_contains(&python.answer("\u{3}"), "KeyboardInterrupt\n>>> ");
        assert_fields(
            &python.finish("pass\n", true),
            json!({"status": "completed", "waiting_for_input": null}),
        );
    }
}

#[test]
fn node_comes_back_at_each_prompt() {
    let scratch = Scratch::new();
    let mut node = Terminal::start(&scratch, "node");
    assert!(node.answer("function twice(n) {\nreturn 2 * n\n}\ntwice(21)\n").ends_with("\n42\n> "));
    assert_contains(&node.answer("\u{3}"), "To exit");
    assert_fields(&node.finish("", true), json!({"status": "completed"}));
}

#[test]
fn waiting_is_observed_and_not_guessed_from_silence() {
    let scratch = Scratch::new();
    let silent = scratch.call(
        "exec_command",
        json!({"cmd": "printf 'prompt? '; sleep 600", "tty": true, "yield_time_ms": 700}),
    );
    assert_fields(&silent, json!({"status": "running", "waiting_for_input": null}));
    let polling = "python3 -c 'import select\nwhile not select.select([0], [], [], 0.05)[0]: pass'";
    for reader in [
        polling,
        "read </dev/tty",
        "cat | cat",
        "python3 -c 'import select; p = select.poll(); p.register(0, 1); p.poll()'",
    ] {
        let result = scratch.call("exec_command", json!({"cmd": reader, "tty": true}));
        assert_fields(&result, json!({"waiting_for_input": true}));
    }
}

#[test]
fn a_program_that_cannot_be_observed_falls_back_to_a_quiet_prompt() {
    let scratch = Scratch::new();
    scratch.configure("mode = 'full-access'");
    let undumpable = "python3 -c 'import ctypes; ctypes.CDLL(None).prctl(4, 0); input(\"PIN: \")'";
    assert_eq!(Terminal::start(&scratch, undumpable).first["stdout"], "PIN: ");
}

#[test]
fn a_terminal_outlives_its_server() {
    let scratch = Scratch::new();
    let mut shell = Terminal::start(&scratch, "PS1='$ ' exec dash");
    shell.answer("kept=yes\n");
    shell.server.kill_process_group();
    scratch.kill(scratch.keeper());
    assert_eq!(
        scratch.call("write_stdin", json!({"job_id": 1, "chars": "echo $kept\n"}))["stdout"],
        "echo $kept\nyes\n$ "
    );
}

#[test]
fn control_keys_and_eof_work() {
    let scratch = Scratch::new();
    let mut reader = Terminal::start(&scratch, "wc -c");
    assert_eq!(reader.answer("\u{1a}"), "^Z");
    assert_fields(&reader.finish("abx\u{7f}c", true), json!({"status": "completed", "stdout": "abc3\n"}));

    scratch.call("exec_command", json!({"argv": ["cat"], "tty": true}));
    let interrupted = scratch.call("write_stdin", json!({"job_id": 2, "chars": "\u{3}"}));
    assert_fields(&interrupted, json!({"status": "failed", "signal": 2}));
    let fed = scratch.call("exec_command", json!({"argv": ["sort"], "tty": true, "stdin": "b\na\n"}));
    assert_fields(&fed, json!({"status": "completed", "stdout": "b\na\na\nb\n"}));
}

#[test]
fn queries_are_answered() {
    let script = r#"stty -echo; printf 'ab\e[6n'; read -d R at; printf '\e[c'; read -d c kind; echo " ${at#*[} ${kind#*[}""#;
    let result = Scratch::new().call("exec_command", json!({"cmd": script, "tty": true}));
    assert_fields(&result, json!({"status": "completed", "stdout": "ab 1;3 ?1;2\n"}));
}

#[test]
fn a_long_line_is_delivered_whole_or_refused() {
    let scratch = Scratch::new();
    let line = "x".repeat(6000);
    let mut canonical = Terminal::start(&scratch, "stty -echo; wc -c");
    assert_refused(&canonical.send(&format!("{line}\n")), "too_large", "canonical mode");
    canonical.answer(&line[..3000]);
    assert_refused(&canonical.send(&line[..3000]), "too_large", "canonical mode");
    assert_eq!(canonical.finish(&format!("{}\n", &line[..1095]), true)["stdout"], "4096\n");
    assert_refused(
        &scratch.call("exec_command", json!({"cmd": "cat", "tty": true, "stdin": line})),
        "too_large",
        "clip",
    );

    let scratch = Scratch::new();
    let mut raw = Terminal::start(&scratch, "python3 -q");
    assert!(raw.answer(&format!("len('{line}')\n")).ends_with("\n6000\n>>> "));
}

#[test]
fn a_long_line_survives_a_switch_to_canonical_mode() {
    let scratch = Scratch::new();
    let mut terminal =
        Terminal::start(&scratch, "stty -icanon -echo; head -c1 >/dev/null; stty icanon; wc -c");
    assert_eq!(terminal.finish(&format!("{}\n", "x".repeat(20_000)), true)["stdout"], "20000\n");
}

#[test]
fn vim_shows_its_screen_and_saves_a_file() {
    let scratch = Scratch::new();
    scratch.write("workspace/note", "first\nsecond\n");
    let mut vim = Terminal::start(&scratch, "vim -u NONE -N note");
    assert!((&vim.first["stdout"]).text().starts_with("first\nsecond\n~\n"), "{}", vim.first);
    assert_contains(&vim.answer("jcwchanged\u{1b}"), "first\nchanged\n~\n");
    assert_fields(&vim.finish(":wq\n", false), json!({"status": "completed", "stdout": null}));
    assert_eq!(scratch.read("workspace/note"), "first\nchanged\n");
}

#[test]
fn less_and_top_show_their_screens() {
    let scratch = Scratch::new();
    let mut less = Terminal::start(&scratch, "seq 1000 >lines; less lines; top -d 600; echo after");
    assert!((&less.first["stdout"]).text().starts_with("1\n2\n"));
    assert!(less.answer("G").ends_with("\n999\n1000\n(END)\n"));
    for keys in ["q", " "] {
        let screen = less.answer(keys);
        assert!(screen.starts_with("top - ") && screen.matches("COMMAND").count() == 1, "{screen}");
    }
    assert_contains(&less.finish("q", false)["stdout"], "after\n");
}

#[test]
fn a_job_that_ends_on_a_full_screen_keeps_it() {
    let scratch = Scratch::new();
    let result = scratch.call("exec_command", json!({"cmd": r"printf '\e[?1049h\e[2;3Hhere'", "tty": true}));
    assert_fields(&result, json!({"status": "completed", "stdout": "\n  here\n"}));
    let scrolled = scratch.call("exec_command", json!({"cmd": r"printf '\e[H\e[2J'; seq 100", "tty": true}));
    assert_eq!((&scrolled["stdout"]).text().lines().count(), 100);
}

#[test]
fn gdb_can_be_stepped_through() {
    let scratch = Scratch::new();
    scratch.write("workspace/main.c", "int main(void) {\n  int n = 20;\n  n += 22;\n  return n;\n}\n");
    let mut gdb = Terminal::start(&scratch, "cc -g main.c && gdb -q -nx a.out");
    for (command, expected) in [
        ("break main", "Breakpoint 1"),
        ("run", "int n = 20;"),
        ("next", "n += 22;"),
        ("next", "return n;"),
        ("print n", "$1 = 42"),
    ] {
        let answer = gdb.answer(&format!("{command}\n"));
        assert!(answer.contains(expected) && answer.ends_with("(gdb) "), "{answer}");
    }
}

#[test]
fn pdb_can_be_stepped_through() {
    let scratch = Scratch::new();
    scratch.write("workspace/main.py", "n = 20\nn += 22\nprint(n)\n");
    let mut pdb = Terminal::start(&scratch, "python3 -m pdb main.py");
    assert_contains(&pdb.answer("next\n"), "-> n += 22\n(Pdb) ");
    pdb.answer("next\n");
    assert_eq!(pdb.answer("p n\n"), "p n\n42\n(Pdb) ");
}

#[test]
fn a_screen_does_not_swallow_the_lines_before_it() {
    let scratch = Scratch::new();
    for ending in
        [r"printf '\e7\e[24;1Hstatus\e8'", r"printf '\e[?1049l'", "seq 500 | less", r"printf '\e[H\e[Jframe'"]
    {
        let result = scratch
            .call("exec_command", json!({"cmd": format!("echo first; seq 200; {ending}"), "tty": true}));
        assert!((&result["stdout"]).text().starts_with("first\n1\n"), "{result}");
    }
}

#[test]
fn an_event_loop_is_waited_for_until_its_prompt_is_back() {
    let scratch = Scratch::new();
    let answer =
        Terminal::start(&scratch, "node").answer("await new Promise(done => setTimeout(done, 300, 6 * 7))\n");
    assert!(answer.ends_with("\n42\n> "), "{answer}");
}

#[test]
fn a_busy_sibling_does_not_hide_a_prompt() {
    assert_eq!(
        Terminal::start(&Scratch::new(), "while :; do :; done & read -p 'name? '").first["stdout"],
        "name? "
    );
}
