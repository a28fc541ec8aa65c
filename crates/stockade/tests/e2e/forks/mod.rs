//! Forks, and merging them.

mod commits;
mod merging;
mod random_edits;
mod renames;

use serde_json::{Value, json};

use crate::support::*;

impl Scratch {
    /// The result of a verb that prints JSON, whatever its exit code.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let output = self.stockade(&["--json"]).args(arguments).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    #[track_caller]
    pub fn fork(&self, parent: &str, name: &str) {
        assert_fields(
            &self.json(&["--session", parent, "fork", name]),
            json!({"forks": [name], "notes": []}),
        );
    }

    pub fn exec_in(&self, session: &str, script: &str) -> Value {
        self.call_with(&["--session", session], "exec_command", json!({"cmd": script}))
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn stdout_in(&self, session: &str, script: &str) -> String {
        let result = self.exec_in(session, script);
        assert_fields(&result, json!({"status": "completed"}));
        (&result["stdout"]).text()
    }
}

/// The workspace is a repository with one commit, of all that `script` makes.
fn repository(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch
        .write("home/.gitconfig", "[user]\nname = t\nemail = t@example.com\n[init]\ndefaultBranch = main\n");
    scratch.shell(&format!("set -e; git init -q; {script}; git add -A; git commit -qm first"));
    scratch
}
