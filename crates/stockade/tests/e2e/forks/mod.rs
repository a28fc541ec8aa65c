//! Forks, and merging them.

mod commits;
mod isolation;
mod keeping;
mod merging;
mod random_edits;
mod renames;
mod tools;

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

    pub fn session_names(&self) -> Vec<String> {
        self.json(&["sessions"])["sessions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|each| (&each["name"]).text())
            .collect()
    }

    /// As a restart of the machine would, for a fork in which no job runs.
    pub fn kill_processes_of(&self, fork: &str) {
        for file in ["keeper.pid", "history/tracker.pid"] {
            let pid = std::fs::read_to_string(self.session_folder().join("..").join(fork).join(file));
            pid.iter().for_each(|pid| self.kill(pid.trim().parse().unwrap()));
        }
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
