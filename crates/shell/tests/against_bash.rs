//! Compares the commands that the parser finds with those that bash really starts.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use stockade_shell::Script;

const CASES: usize = 400;

/// Each form runs its `%`, once or more. `@` is a command that succeeds, and `!!` one that fails.
const SIMPLE: &[&str] = &[
    "@",
    "@ a 'b c' \"d e\" f\\ g",
    "A=1 B='x y' @ --flag=1",
    "@ >/dev/null after",
    "2>/dev/null @ x 2>&1",
    "@ 'probe decoy; probe decoy' \"probe decoy\" \\; probe",
    "@ '$(probe decoy)' \"\\$(probe decoy)\" '`probe decoy`'",
    "@ a#b \\\n  continued",
    "env -u X A=1 @ x",
    "timeout -s KILL 60 @",
    "nice -n 1 nohup @ y",
    "command @",
    "time @",
    "stdbuf -oL setsid -w @",
    "xargs -n1 @ </dev/null",
    "find . -maxdepth 0 -exec @ \\; -exec @ x \\;",
    "! !!",
    "{ command -v probe decoy; @; }",
];
const COMPOUND: &[&str] = &[
    "% && %",
    "%; %",
    "%\n%",
    "!! || %",
    // Without a reader, the left side could die of SIGPIPE halfway.
    "{ %; } | { cat; %; }",
    "( % )",
    "{ %; } >/dev/null",
    "{ %; } & wait",
    "if %; then %; fi",
    "if !!; then :; else %; fi",
    "for x in 1 2; do %; done",
    "while %; do %; break; done",
    "case x in x) %;; esac",
    "f#() { %; }; f#",
    "echo $( % )",
    "echo \"a $( % ) b\"",
    "V=$( % )",
    "export V=\"$( % )\"",
    "echo ${UNSET:-$( % )}",
    "echo `@`",
    "echo \"`@ x`\"",
    "cat <( % )",
    "[[ -z $( % ) ]] || :",
    "cat <<<\"$( % )\"",
    "{ % # probe decoy\n}",
    "{ cat <<E#\n$(@) probe decoy `@`\nE#\n}",
    "{ cat <<'E#'\n$(probe decoy)\nE#\n}",
    "{ bash <<'E#'\n@ x\nE#\n}",
    "bash -ec ^",
    "eval ^",
    "env A=1 bash -c ^ name",
    "( trap ^ EXIT )",
];
const SPELLINGS: &[&str] = &["probe", "\\probe", "pr'ob'e", "\"probe\"", "pro\\\nbe", "./probe"];

#[derive(Debug, Clone)]
struct Form(&'static str, Vec<Form>);

fn forms() -> impl Strategy<Value = Form> {
    let simple = prop::sample::select(SIMPLE).prop_map(|text| Form(text, Vec::new()));
    simple.prop_recursive(3, 12, 2, |inner| {
        (prop::sample::select(COMPOUND), prop::collection::vec(inner, 2))
            .prop_map(|(text, parts)| Form(text, parts))
    })
}

/// Gives each command a number of its own.
fn write(Form(template, parts): &Form, next: &mut usize) -> String {
    *next += 1;
    let template = template.replace("f#", &format!("f{next}")).replace("E#", &format!("E{next}"));
    let (mut script, mut parts) = (String::new(), parts.iter());
    for character in template.replace("!!", "~").chars() {
        *next += 1;
        // The other spellings are for the shell, and would not survive a wrapper's or a here-document's rules.
        let probe = if script.is_empty() { SPELLINGS[*next % SPELLINGS.len()] } else { "probe" };
        match character {
            '@' => script += &format!("{probe} ok{next}"),
            '~' => script += &format!("{probe} no{next}"),
            '%' => script += &write(parts.next().unwrap(), next),
            '^' => script += &format!("'{}'", write(parts.next().unwrap(), next).replace('\'', r"'\''")),
            _ => script.push(character),
        }
    }
    script
}

/// `None` if bash rejects it, as some versions do with a here-document in a substitution.
fn started_by_bash(script: &str, folder: &Path) -> Option<BTreeSet<String>> {
    fs::write(folder.join("log"), "").unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-c", script]).current_dir(folder).env_clear().stdin(Stdio::null());
    let output = bash.env("PATH", format!("{}:/usr/bin:/bin", folder.display())).output().unwrap();
    let is_valid = !String::from_utf8_lossy(&output.stderr).contains("syntax error");
    is_valid.then(|| fs::read_to_string(folder.join("log")).unwrap().lines().map(String::from).collect())
}

#[test]
fn what_is_understood_starts_exactly_the_commands_that_were_found() {
    let folder = tempfile::tempdir().unwrap();
    let probe = folder.path().join("probe");
    fs::write(&probe, "#!/bin/sh\nIFS='|'; echo \"$*\" >>log; case $1 in no*) exit 1; esac\n").unwrap();
    fs::set_permissions(&probe, fs::Permissions::from_mode(0o755)).unwrap();

    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() });
    let mut understood = 0;
    for _ in 0..CASES {
        let text = write(&forms().new_tree(&mut runner).unwrap().current(), &mut 0);
        let script = Script::parse(&text, folder.path());
        let probes = script.commands.iter().filter(|command| command.program() == "probe");
        let found: BTreeSet<String> =
            probes.map(|probe| probe.arguments().collect::<Vec<_>>().join("|")).collect();
        if script.doubt.is_none()
            && let Some(started) = started_by_bash(&text, folder.path())
        {
            understood += 1;
            assert_eq!(found, started, "in:\n{text}");
        }
    }
    assert!(understood >= CASES * 9 / 10, "only {understood} of {CASES} were understood");
}

#[test]
fn what_could_hide_a_command_is_not_understood() {
    for text in [
        "$program x",
        "echo x | sh",
        "eval \"$x\"",
        "a\rb",
        "if a",
        "a \\ #; b",
        "git -c alias.x='!b' x",
        "echo ${x/$(b)/y}; cat <<E\n `b\nE",
    ] {
        assert!(Script::parse(text, Path::new("/")).doubt.is_some(), "{text:?}");
    }
}

#[test]
fn size_and_depth_are_bounded() {
    for text in ["a\n".repeat(1 << 20), "eval ".repeat(100) + "a", "env ".repeat(100_000) + "a"] {
        assert!(Script::parse(&text, Path::new("/")).is_abandoned);
    }
    let deep = "( ".repeat(20_000) + "a" + &" )".repeat(20_000);
    let script = Script::parse(&deep, Path::new("/"));
    assert!(script.is_abandoned || script.commands.len() == 1);
}

#[test]
fn braces_are_a_pattern_only_around_a_list_or_a_range() {
    let script = Script::parse("a {b,c} x{a..c} {} HEAD@{1}..HEAD@{2} a,b} '{b,c}'", Path::new("/"));
    let patterns: Vec<bool> = script.commands[0].words[1..].iter().map(|word| word.is_pattern).collect();
    assert_eq!(patterns, [true, true, false, false, false, false]);
}

#[test]
fn what_git_runs_in_submodules_is_read_within_the_same_limits() {
    let script = Script::parse("git submodule -q foreach --recursive 'a; b x'", Path::new("/"));
    assert_eq!(Vec::from_iter(script.commands.iter().map(|command| command.program())), ["git", "a", "b"]);
    assert_eq!(script.commands[1].folders.certain(), None);
    assert!(Script::parse(&("git submodule foreach ".repeat(40) + "a"), Path::new("/")).is_abandoned);
}
