//! Sessions that work in their image's working folder.

use super::*;

/// Runs a verb or a tool in such a session, from the home, which is too wide to be a workspace.
struct Alone<'a>(&'a Scratch, &'a str);

impl Alone<'_> {
    fn command(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = self.0.stockade(&["--no-workspace", "--session", self.1]);
        command.args(arguments).current_dir(self.0.path("home"));
        command
    }

    fn call(&self, tool: &str, arguments: Value) -> Value {
        call(self.command(&[]), tool, arguments.to_string().as_bytes())
    }

    #[track_caller]
    fn json(&self, arguments: &[&str]) -> Value {
        let output = self.command(&["--json"]).args(arguments).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    #[track_caller]
    fn stdout(&self, script: &str) -> String {
        let result = self.call("exec_command", json!({"cmd": script}));
        assert_fields(&result, json!({"status": "completed"}));
        (&result["stdout"]).text()
    }

    #[track_caller]
    fn start(self, image: &str) -> Self {
        assert_fields(&self.json(&["--image", image, "run", "--", "true"]), json!({"status": "completed"}));
        self
    }
}

#[test]
fn the_working_folder_is_the_workspace_for_commands_file_tools_and_undo() {
    let scratch = Scratch::new();
    let image = busybox(&scratch);
    let (one, two) = (Alone(&scratch, "default").start(&image), Alone(&scratch, "two").start(&image));
    assert_eq!(one.stdout("pwd; cat src/main.txt; ls /var"), "/app\nshipped\nlib\n");
    let edit = json!({"path": "old.txt", "old": "old", "new": "new"});
    assert_fields(&one.call("edit_file", edit), json!({"status": "completed"}));
    let removed =
        one.call("exec_command", json!({"cmd": "rm main.txt; mv /app/src /app/lib", "workdir": "src"}));
    assert_contains(&removed["changes"].to_string(), "src/main.txt");
    assert_contains(&one.call("search_files", json!({"pattern": "new"}))["text"], "old.txt");
    assert_eq!(two.stdout("cat old.txt src/main.txt"), "old\nshipped\n");

    assert_fields(&one.json(&["undo", "--to", "0"]), json!({"status": "completed"}));
    assert_eq!(one.stdout("cat old.txt src/main.txt"), "old\nshipped\n");
    assert_fields(
        &one.json(&["drop", "default", "two"]),
        json!({"dropped": ["default", "two"], "notes": []}),
    );
    assert_refused(&one.call("exec_command", json!({"cmd": "true"})), "invalid_config", "--image starts one");
}

#[test]
fn the_hosts_folder_of_the_same_name_is_neither_seen_nor_touched() {
    let scratch = Scratch::new();
    scratch.shell("git init -q; echo \"mode = 'read-only'\" >stockade.toml; echo host >file");
    let image = build_image(&scratch, "twin", ":", json!({"WorkingDir": scratch.path("workspace")}));
    let before = scratch.shell("find . -printf '%p %C@\n' | sort");
    let alone = Alone(&scratch, "default").start(&image);
    assert_eq!(
        alone.stdout("ls -A; mkdir -p .git/hooks; touch file .git/hooks/pre-commit; chown bob file"),
        ""
    );
    assert_fields(
        &alone.call("write_file", json!({"path": ".git/config", "content": "[core]\nfsmonitor = x"})),
        json!({"status": "completed"}),
    );
    assert_eq!(alone.stdout("ls .git .git/hooks | xargs"), ".git: config hooks .git/hooks: pre-commit\n");
    assert_eq!(scratch.shell("find . -printf '%p %C@\n' | sort"), before);
    assert_eq!(scratch.stdout("cat file"), "host\n");
}

#[test]
fn it_forks_merges_and_commits_with_its_workspace() {
    let scratch = Scratch::new();
    let image = busybox(&scratch);
    let (base, fork) = (Alone(&scratch, "base").start(&image), Alone(&scratch, "fork"));
    base.stdout("rm old.txt; touch /installed");
    base.json(&["fork", "fork"]);
    fork.stdout("ls /installed; echo fixed >src/main.txt");
    assert_contains(
        &base.json(&["drop", "fork"])["error"]["message"],
        "`stockade --no-workspace --session base merge fork`",
    );
    assert_contains(&base.json(&["merge", "fork"])["text"], "`stockade --no-workspace --session base undo ");
    assert_contains(&scratch.run(&["--session", "base", "run", "--", "true"]).stderr, "--no-workspace");
    let stranger = Alone(&scratch, "stranger").start(&image);
    assert_contains(&stranger.json(&["merge", "fork"])["error"]["message"], "no starting point in common");
    assert_fields(&base.json(&["drop", "fork"]), json!({"dropped": ["fork"]}));

    base.stdout("mkdir new; touch new/file");
    assert_eq!(base.json(&["image", "commit", "saved"])["error"], Value::Null);
    let owners = r#"$STOCKADE image export saved ../layout >/dev/null; for blob in ../layout/blobs/*/*; do
        tar --numeric-owner -tvzf "$blob" 2>/dev/null; done | awk '$6 ~ /^app/ && $6 !~ /wh/ {print $2}' | sort -u"#;
    assert_eq!(scratch.shell(owners), "1000/1000\n");
    assert_eq!(
        Alone(&scratch, "again").start("saved").stdout("ls . /installed; cat src/main.txt"),
        "/installed\n\n.:\nnew\nsrc\nfixed\n"
    );
}

#[test]
fn a_secret_that_a_merge_brings_stops_a_commit() {
    let scratch = Scratch::new();
    let (base, fork) = (Alone(&scratch, "base").start(&busybox(&scratch)), Alone(&scratch, "fork"));
    base.json(&["fork", "fork"]);
    let mut leak = fork.command(&["--allow", "secret:MY_TOKEN", "run", "-c", "echo $MY_TOKEN >.env"]);
    assert!(leak.env("MY_TOKEN", "abcdefghijklmnop").status().unwrap().success());
    base.json(&["merge", "fork"]);
    assert_contains(&base.json(&["image", "commit", "saved"])["error"]["message"], "/app/.env");
}

#[test]
fn only_work_starts_a_session_and_none_means_the_hosts_folder() {
    let scratch = Scratch::new();
    let typo = Alone(&scratch, "typo");
    scratch.write("home/file", "stored");
    typo.json(&["store", "put", "file", "a.txt"]);
    assert_contains(&typo.json(&["store", "pull"]).to_string(), "There is no session typo");

    scratch.configure(&format!("image = '{}'\ndeny = ['write:locked']", busybox(&scratch)));
    typo.json(&["ps"]);
    assert_eq!(typo.json(&["sessions"])["sessions"][0]["image"], Value::Null);
    typo.json(&["store", "pull"]);
    let result = typo.call("exec_command", json!({"cmd": "cat storage/a.txt; touch locked"}));
    assert_fields(&result, json!({"stdout": "stored"}));
    assert_contains(&result["text"], "`deny` forbids writing: locked");
}

#[test]
fn an_image_that_names_no_folder_gets_an_empty_one() {
    let scratch = Scratch::new();
    for (name, settings) in [("none", json!({})), ("top", json!({"WorkingDir": "/"}))] {
        let alone = Alone(&scratch, name).start(&build_image(&scratch, name, ":", settings));
        assert_eq!(alone.stdout("pwd; ls; touch a"), "/workspace\n");
    }
    let from_home =
        scratch.stockade(&["--image", "any", "run", "--", "true"]).current_dir(scratch.path("home")).output();
    assert_contains(&from_home.unwrap().stderr, "add --no-workspace");
}
