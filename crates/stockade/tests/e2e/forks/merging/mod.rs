//! Merging a fork's files.

mod again;
mod family;
mod files;
mod ignored;
mod policy;
mod renamed;

use serde_json::{Value, json};

use super::repository;
use crate::support::*;

/// Prints each path's type, mode and target, and each file's checksum.
const TREE: &str = r"{ find . -mindepth 1 -name .git -prune -o -printf '%P %y %m %l\n' -type f -exec cksum {} +; } | LC_ALL=C sort | cat -v";

/// `edit FILE N WORD` replaces a line, and `lines FILE...` makes files that have nine, and none in common.
const HELPERS: &str = r#"set -e; umask 022
    edit() { sed -i "$2s/.*/$3/" "$1"; }
    lines() { for file; do mkdir -p "$(dirname "$file")"; seq -f "$file %g" 9 >"$file"; done; }
"#;

impl Scratch {
    /// The session `default` stands for the user, on the host.
    #[track_caller]
    fn work(&self, session: &str, script: &str) -> String {
        let script = format!("{HELPERS}{script}");
        if session == "default" { self.shell(&script) } else { self.stdout_in(session, &script) }
    }

    #[track_caller]
    fn tree(&self, session: &str) -> String {
        self.work(session, TREE)
    }

    #[track_caller]
    fn merge(&self, fork: &str, target: &str) -> Value {
        let result = self.json(&["--session", target, "merge", fork]);
        assert_fields(&result, json!({"status": "completed", "conflicts": []}));
        result
    }

    #[track_caller]
    fn assert_nothing_new(&self, fork: &str, target: &str) {
        assert_contains(&self.merge(fork, target)["text"], "has nothing new");
    }

    /// Each path comes with a part of its reason. Neither a look nor a merge may change anything.
    #[track_caller]
    fn assert_conflicts(&self, fork: &str, target: &str, expected: &[(&str, &str)]) {
        let (before, arguments) = (self.tree(target), ["--session", target, "merge", fork]);
        let paths: Vec<&str> = expected.iter().map(|(path, _)| *path).collect();
        let looked = self.json(&[&arguments[..], &["--check"]].concat());
        assert_fields(&looked, json!({"status": "failed", "conflicts": paths, "changes": null}));
        let output = self.run(&arguments);
        let text = (&output.stdout).text() + &(&output.stderr).text();
        assert_eq!(output.status.code(), Some(1), "{text}");
        for (path, reason) in expected {
            let is_shown = |line: &str| line.starts_with(&format!("  {path}: ")) && line.contains(reason);
            assert!(text.lines().any(is_shown), "no {path} with {reason:?} in {text}");
        }
        assert_eq!(self.tree(target), before);
    }

    #[track_caller]
    fn undo_merge(&self, target: &str, merged: &Value) {
        let output = self.run(&["--session", target, "undo", &merged["change_id"].to_string()]);
        assert!(output.status.success(), "{output:?}");
    }

    #[track_caller]
    fn assert_unmerged(&self, fork: &str) {
        let output = self.run(&["drop", fork]);
        assert!(!output.status.success(), "{output:?}");
        assert_contains(&output.stderr, "--force");
    }
}

/// The fork `a` is made after the first script. The second runs on the host, and the third in the fork.
#[track_caller]
fn diverged([start, host, fork]: [&str; 3]) -> Scratch {
    let scratch = Scratch::new();
    scratch.work("default", start);
    scratch.fork("default", "a");
    scratch.work("default", host);
    scratch.work("a", fork);
    scratch
}

/// The merge leaves what `expected` makes of the start, a look leaves all as it is, and undo takes the merge back.
#[track_caller]
fn assert_merges(scripts: [&str; 3], expected: &str) -> Value {
    let (scratch, model) = (diverged(scripts), Scratch::new());
    model.work("default", &format!("{}\n{expected}", scripts[0]));
    let before = scratch.tree("default");
    let looked = scratch.json(&["merge", "a", "--check"]);
    assert_eq!(scratch.tree("default"), before);

    let merged = scratch.merge("a", "default");
    assert_eq!(scratch.tree("default"), model.tree("default"));
    assert_fields(&looked, json!({"status": "completed", "changes": merged["changes"], "change_id": null}));
    scratch.assert_nothing_new("a", "default");
    scratch.undo_merge("default", &merged);
    assert_eq!(scratch.tree("default"), before);
    merged
}

/// For two scripts that do not get in each other's way.
#[track_caller]
fn assert_both_apply([start, host, fork]: [&str; 3]) -> Value {
    assert_merges([start, host, fork], &format!("{host}\n{fork}"))
}
