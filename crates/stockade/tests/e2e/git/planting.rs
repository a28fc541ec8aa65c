//! Each script plants something that makes git on the host create the file `ran`, which is checked without a sandbox.

use serde_json::json;

use super::repositories;
use crate::support::*;

const PROGRAM: &str = r#"printf '#!/bin/sh\ntouch %s/../outside/ran\nexit 1\n' "$PWD" >program; chmod +x program; program=$PWD/program"#;
const NESTED: &str = "git init -q inner; git -C inner commit -q --allow-empty -m x";
const REBASE: &str =
    "git commit -q --allow-empty -m two; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~";

/// The calls that a command makes, and then what the host runs.
fn plants() -> Vec<(Vec<String>, &'static str)> {
    let other = "mkdir -p other/{objects,refs}; git config -f other/config core.fsmonitor $program";
    let plants: [(&[&str], &str); 11] = [
        (
            &[&format!("{other}; cp -r .git/{{objects,refs}} other; echo ../other >.git/commondir")],
            "git status",
        ),
        (
            &[
                "mv .git/HEAD HEAD; mkdir objects refs; printf '[core]\\nrepositoryformatversion=0\\nbare=false\\nworktree=.\\nfsmonitor=%s\\n' $program >config",
            ],
            "git status",
        ),
        (&[&format!("{NESTED}; git add inner; git -C inner config core.fsmonitor $program")], "git status"),
        (&[&format!("{NESTED}; git -C inner config core.fsmonitor $program"), "git add inner"], "git status"),
        (
            &[&format!("{NESTED}; git add inner"), "cp program inner/.git/hooks/pre-commit"],
            "git -C inner commit --allow-empty -m y",
        ),
        (
            &[&format!("{REBASE}; echo \"  x $program\" >>.git/rebase-merge/git-rebase-todo")],
            "git rebase --continue",
        ),
        (
            &[
                "git worktree add -q wt",
                &format!("{other}; cp -r .git/{{HEAD,objects,refs}} other; echo gitdir: ../other >wt/.git"),
            ],
            "git -C wt status",
        ),
        (
            &[
                "git worktree add -q wt",
                &format!(
                    "{other}; cp -r .git/{{objects,refs}} other; echo $PWD/other >.git/worktrees/wt/commondir"
                ),
            ],
            "git -C wt status",
        ),
        (
            &["git config -f .git/config.worktree core.fsmonitor $program"],
            "git config extensions.worktreeConfig true; git status",
        ),
        (&["mkdir missing; cp program missing/pre-commit"], "git commit --allow-empty -m y"),
        (&["git config -f missing.cfg core.fsmonitor $program; git add missing.cfg"], "git status"),
    ];
    plants.map(|(calls, host)| (calls.iter().map(|call| format!("{PROGRAM}; {call}")).collect(), host)).into()
}

fn prepared() -> Scratch {
    let scratch = repositories();
    scratch.shell("git config core.hooksPath missing; git config include.path ../missing.cfg");
    scratch
}

fn has_run(scratch: &Scratch, on_host: &str) -> bool {
    scratch.shell(&format!("GIT_CEILING_DIRECTORIES=${{PWD%/*}}; {on_host}; true"));
    scratch.path("outside/ran").exists()
}

#[test]
fn each_of_these_would_make_the_host_run_a_commands_program() {
    for (calls, on_host) in plants() {
        let scratch = prepared();
        calls.iter().for_each(|call| drop(scratch.shell(&format!("{call}; rm -f ../outside/ran"))));
        assert!(has_run(&scratch, on_host), "{calls:?}");
    }
}

#[test]
fn each_is_disarmed_and_reported_when_its_call_ends() {
    for (calls, on_host) in plants() {
        let scratch = prepared();
        let results: Vec<_> = calls.iter().map(|call| scratch.exec(call)).collect();
        assert_contains(&results.last().unwrap()["text"], "so it was disarmed");
        assert!(!has_run(&scratch, on_host), "{calls:?}");
    }
}

#[test]
fn a_job_that_runs_on_is_disarmed_at_each_call_and_so_is_one_under_landlock() {
    for backend in ["namespaces", "landlock"] {
        let scratch = Scratch::new();
        scratch.configure(&format!("backend = \"{backend}\""));
        let plant = format!(
            "{PROGRAM}; git init -q; git config core.fsmonitor $program; cp program .git/hooks/post-index-change"
        );
        let job = scratch.start(&format!("echo started; while read; do {plant}; echo planted; done"));
        for _ in 0..2 {
            let result =
                scratch.call("write_stdin", json!({"job_id": job, "chars": "\n", "wait_for": "planted"}));
            assert_contains(&result["text"], "It no longer has core.fsmonitor");
            assert!(!has_run(&scratch, "git add held; git status"), "{backend}");
        }
        assert_contains(&scratch.read("workspace/.git/config.disarmed"), "fsmonitor");
    }
}

#[test]
fn what_the_user_had_there_stays_and_ordinary_work_is_not_disarmed() {
    let scratch = repositories();
    scratch.shell(&format!(
        "{NESTED}; git add inner 2>&-; git -C inner config alias.mine log; touch inner/.git/hooks/mine; git commit -qm inner; \
         {REBASE}; echo 'exec true' >>.git/rebase-merge/git-rebase-todo"
    ));
    let script = "git -C inner config user.name Ada && echo >>.git/rebase-merge/git-rebase-todo && \
        git submodule -q add ../outside/lib second && git clone -q ../outside/lib third && git add third 2>&-";
    let result = scratch.exec(script);
    assert_fields(&result, json!({"status": "completed", "denied": null}));
    assert!(!(&result["text"]).text().contains("disarmed"), "{result}");
    assert_eq!(
        scratch.shell("git -C inner config alias.mine; ls inner/.git/hooks/mine; grep ^exec .git/rebase-merge/git-rebase-todo; git config submodule.second.active"),
        "log\ninner/.git/hooks/mine\nexec true\ntrue\n"
    );
}

#[test]
fn a_folder_of_hooks_is_protected_whichever_file_names_it() {
    for (variable, file) in [
        ("X=", ".git/config.worktree"),
        ("XDG_CONFIG_HOME=$HOME/xdg", "$HOME/xdg/git/config"),
        ("X=", "$HOME/.config/git/config"),
        ("GIT_CONFIG_GLOBAL=$HOME/global", "$HOME/global"),
        ("GIT_CONFIG_SYSTEM=$HOME/system", "$HOME/system"),
    ] {
        let scratch = Scratch::new();
        let script = format!(
            "export {variable}; git init -q; git config extensions.worktreeConfig true; mkdir -p guarded $(dirname {file})
            git config -f {file} core.hooksPath guarded; git config core.hooksPath
            \"$STOCKADE\" run -- touch guarded/pre-commit; ls guarded"
        );
        assert_eq!(scratch.shell(&script), "guarded\n", "{file}");
    }
}

#[test]
fn a_file_tool_plants_nothing_either() {
    let scratch = repositories();
    scratch.shell(&format!("{PROGRAM}; {NESTED}; git add inner 2>&-; git commit -qm inner; {REBASE}"));
    let program = scratch.path("workspace/program");
    for (path, content, on_host) in [
        ("inner/.git/config", "[core]\nfsmonitor =", "git status"),
        (".git/rebase-merge/git-rebase-todo", "exec", "git rebase --continue"),
    ] {
        let content = format!("{content} {}\n", program.display());
        assert_contains(
            &scratch.call("write_file", json!({"path": path, "content": content}))["text"],
            "so it was disarmed",
        );
        assert!(!has_run(&scratch, on_host), "{path}");
    }
}

#[test]
fn a_change_to_a_worktrees_own_hooks_is_named_and_another_repositorys_worktree_is_left_alone() {
    let scratch = repositories();
    scratch.shell(
        "mkdir .githooks; touch .githooks/pre-commit; git add .; git commit -qm hooks; git config core.hooksPath .githooks; \
         git worktree add -q .wt/a; git -C ../outside/lib worktree add -q $PWD/foreign",
    );
    let text = (&scratch.exec("echo >>.wt/a/.githooks/pre-commit; git add foreign")["text"]).text();
    assert!(text.contains("hooks: .wt/a/.githooks/pre-commit.") && !text.contains("disarmed"), "{text}");
}
