//! The home's dot files and folders are the session's own copies.

use serde_json::json;

use crate::support::*;

const CACHES: &str =
    ".cache/pip .cache/uv .cache/go-build .cargo/registry .npm .local/share/pnpm .m2 .gradle go/pkg/mod";

#[test]
fn a_cache_shows_the_hosts_content_and_keeps_changes_to_its_session() {
    let scratch = Scratch::new();
    scratch.shell(&format!("cd; for cache in {CACHES}; do mkdir -p $cache; echo host >$cache/entry; done"));
    let show = format!("cd; for cache in {CACHES}; do cat $cache/entry; done | uniq");
    assert_eq!(scratch.stdout(&show), "host\n");

    let watcher = scratch.start(&format!("{show}; read; {show}"));
    scratch.stdout(&format!("cd; for cache in {CACHES}; do echo poisoned >$cache/entry || exit; done"));
    assert_eq!(scratch.call("write_stdin", json!({"job_id": watcher, "eof": true}))["stdout"], "poisoned\n");
    assert_eq!(scratch.shell(&show), "host\n");
    assert_eq!(
        scratch.call_with(&["--session", "other"], "exec_command", json!({"cmd": show}))["stdout"],
        "host\n"
    );

    scratch.kill(scratch.keeper());
    assert_eq!(scratch.stdout(&show), "poisoned\n");
    assert!(scratch.run(&["gc"]).status.success());
    assert_eq!(scratch.stdout(&show), "host\n");
}

#[test]
fn a_cache_that_does_not_exist_works_and_is_not_created() {
    for parent in ["/var/tmp", "/tmp"] {
        let scratch = Scratch::under(parent);
        scratch.shell("cd; echo kept >note; ln -s note link; mkdir -p .local/bin");
        let before = scratch.shell("find ~ | sort");
        scratch.stdout(&format!(
            "cd; for cache in {CACHES}; do mkdir -p $cache && touch $cache/entry || exit; done"
        ));
        assert_eq!(scratch.stdout("cd; ls .npm; cat link; ! touch note 2>&-"), "entry\nkept\n");
        assert_eq!(scratch.shell("find ~ | sort"), before);

        scratch.write("home/later", "seen");
        assert_eq!(scratch.stdout("cat ~/later"), "seen");
    }
}

#[test]
fn a_cache_that_was_moved_is_followed() {
    let scratch = Scratch::new();
    let script = r#"mkdir '../outside/a:b,c'; export CARGO_HOME="${PWD%/*}/outside/a:b,c"; echo host >"$CARGO_HOME/entry"
        "$STOCKADE" run -c 'echo session >>"$CARGO_HOME/entry"; cat "$CARGO_HOME/entry"'; cat "$CARGO_HOME/entry""#;
    assert_eq!(scratch.shell(script), "host\nsession\nhost\n");
}

#[test]
fn what_the_host_changes_in_a_cache_shows_in_the_next_job() {
    let scratch = Scratch::new();
    scratch.write("home/.npm/index/old", "one\n");
    let show = "cat ~/.npm/index/old ~/.npm/index/new 2>&-; true";
    assert_eq!(scratch.stdout(show), "one\n");
    scratch.await_supervisor(1);
    scratch.shell("cd ~/.npm/index; echo two >draft; mv draft old; echo three >new");
    assert_eq!(scratch.stdout(show), "two\nthree\n");
}

/// An overlay remembers that it found nothing, and keeps a replaced folder for as long as a job is in it.
#[test]
fn a_credential_that_appears_in_a_cache_is_hidden_though_a_job_has_looked_for_it() {
    const TOKEN: &str = "~/.cache/huggingface/token";
    for (first, on_host) in [("", ""), ("cd ~/.cache/huggingface;", "mv huggingface old; mkdir huggingface;")]
    {
        let scratch = Scratch::new();
        scratch.write("home/.cache/huggingface/other", "");
        scratch.gate("go");
        let looker = scratch.start(&format!("{first} test -e {TOKEN}; echo looked; read"));
        scratch.shell(&format!("cd ~/.cache; {on_host} echo secret >{TOKEN}"));
        let reader = scratch.start(&format!("echo begun; read <go; cat {TOKEN} >seen"));
        scratch.call("stop_command", json!({"job_id": looker}));
        scratch.await_supervisor(looker);
        scratch.open_gate("go");
        scratch.run(&["wait", &reader.to_string()]);
        assert_eq!(scratch.read("workspace/seen"), "", "{first}");
        assert_fields(&scratch.exec(&format!("cat {TOKEN}")), json!({"status": "failed", "stdout": null}));
        if first.is_empty() {
            scratch.configure(&format!("allow = [\"read:{TOKEN}\"]"));
            assert_eq!(scratch.stdout(&format!("cat {TOKEN}")), "secret\n");
        }
    }
}

fn notes(result: &serde_json::Value) -> String {
    result["notes"].as_array().into_iter().flatten().map(|note| note.text()).collect::<Vec<_>>().join("\n")
}

#[test]
fn any_tool_installs_and_configures_and_the_hosts_home_stays_as_it_was() {
    let scratch = Scratch::new();
    scratch.shell("cd; echo host >.toolrc; echo gone >.old; mkdir -p .local/bin .config/tool");
    let listing = "cd; find . -type f -exec md5sum {} + | sort; find . | sort";
    let before = scratch.shell(listing);
    scratch.stdout(
        "cd; mkdir -p .novel/bin && echo new >.novel/bin/x && touch .local/bin/y .config/tool/z && rm .old && \
         sed -i s/host/session/ .toolrc && git config --global user.name Session && npm config set fund false",
    );
    let show = "cd; cat .toolrc .novel/bin/x .old 2>&-; git config --global user.name; npm config get fund";
    assert_eq!(scratch.stdout(show), "session\nnew\nSession\nfalse\n");
    assert_eq!(scratch.shell(listing), before);
    let other = scratch.call_with(&["--session", "other"], "exec_command", json!({"cmd": show}));
    assert_eq!(other["stdout"], "host\ngone\ntrue\n");
    assert_contains(&scratch.call("read_file", json!({"path": "~/.toolrc"}))["text"], "session");
}

#[test]
fn a_tool_that_npm_installs_for_the_user_is_there_for_the_next_command() {
    let scratch = Scratch::new();
    scratch.write("workspace/tool/package.json", r#"{"name": "tool", "version": "1.0.0", "bin": "run.js"}"#);
    scratch.write("workspace/tool/run.js", "#!/usr/bin/env node\nconsole.log('installed')");
    let result = scratch
        .exec("npm install --global --offline --no-update-notifier --install-links --prefix ~/.local ./tool");
    assert_fields(&result, json!({"status": "completed", "denied": null}));
    assert_contains(&notes(&result), "~/.local/bin/tool");
    assert_eq!(scratch.stdout("~/.local/bin/tool"), "installed\n");
    assert!(!scratch.path("home/.local").exists());
}

#[test]
fn dot_files_that_are_links_into_a_checkout_are_the_sessions_too() {
    let scratch = Scratch::new();
    scratch.shell(
        "cd; mkdir -p dots/{editor,aws} .aws; touch dots/{gitconfig,editor/init}; echo decoy >dots/aws/credentials; \
         ln -s dots/gitconfig .gitconfig; ln -s ../dots/editor .config/editor; ln -s ../dots/aws/credentials .aws",
    );
    scratch.stdout("git config --global user.name Session && echo own >~/.config/editor/init");
    let show = "git config user.name; cat ~/.config/editor/init ~/dots/aws/credentials 2>&-; true";
    assert_eq!((scratch.stdout(show), scratch.shell(show)), ("Session\nown\n".into(), "decoy\n".into()));
}

#[test]
fn other_folders_are_read_only_and_live() {
    let scratch = Scratch::new();
    scratch.write("home/papers/draft", "one\n");
    scratch.gate("go");
    let job = scratch.start("cat ~/papers/draft; read <go; cat ~/papers/draft");
    scratch.shell("cd ~/papers; echo two >new; mv new draft");
    let result = scratch.exec("echo x >~/papers/draft || mv ~/papers ~/.papers || rm -r ~/papers");
    assert_fields(&result, json!({"status": "failed"}));
    assert_eq!(result["denied"][0], scratch.permission("write", "home/papers/draft"));

    scratch.open_gate("go");
    assert_eq!(scratch.call("write_stdin", json!({"job_id": job}))["stdout"], "two\n");
}

#[test]
fn the_hosts_edits_are_seen_by_the_next_command_while_a_job_runs() {
    let scratch = Scratch::new();
    scratch.shell("cd; mkdir papers .cache .tool; echo 1 | tee note .rc papers/a .tool/a .cache/a");
    scratch.start("mkdir ~/.cache/own; touch ~/.tool/own; echo started; read");
    let show = "cd; cat note .rc papers/a .tool/a .cache/a .cargo/a 2>&-; ls; test -e papers || echo none";
    assert_eq!(scratch.stdout(show), "1\n1\n1\n1\n1\nnote\npapers\n");
    scratch.shell(
        "cd; rm note; mv papers books; echo 2 >.new; mv .new .rc; rm -r .tool .cache; mkdir .tool .cache .cargo; \
         echo 3 >.tool/a; echo 4 >.cache/a; echo 5 >.cargo/a",
    );
    assert_eq!(scratch.stdout(show), "2\n3\n4\n5\nbooks\nnone\n");
    scratch.shell(
        "cd; rm -r books .cargo; echo 6 >books; mkdir note; mv .cache .elsewhere; ln -s .elsewhere .cache",
    );
    assert_eq!(scratch.stdout("cd; cat books; test -d note && ! test -e .cargo"), "6\n");
}

#[test]
fn the_masks_add_no_names_to_the_home() {
    let scratch = Scratch::new();
    scratch.shell("cd; mkdir -p .cargo .local/share; touch .cargo/credentials.toml .netrc");
    assert_eq!(
        scratch.stdout("cd; find . | sort | xargs"),
        ". ./.cargo ./.config ./.config/stockade ./.local ./.local/share\n"
    );
}

const CREDENTIALS: &str = ".codex/auth.json .gemini/oauth_creds.json .local/share/opencode/auth.json \
    .config/github-copilot/apps.json .cursor/mcp.json .claude/projects/p/talk.jsonl .codex/sessions/talk.jsonl \
    .local/share/uv/credentials/credentials.toml .config/pypoetry/auth.toml snap/firefox/common/logins.json \
    snap/chromium/common/Cookies .ssh/id_ed25519 .netrc .npmrc";

#[test]
fn credentials_stay_hidden_from_a_running_job_when_they_appear_and_when_they_are_replaced() {
    let plant = format!(
        "cd; for file in {CREDENTIALS}; do mkdir -p $(dirname $file); echo _authToken=decoy >.draft; mv .draft $file; done"
    );
    let read = format!("cd; cat {CREDENTIALS} 2>&- | grep decoy; grep -rs decoy .; echo looked");
    for before in ["true", "cd; mkdir -p .codex .local/share snap; echo fund=false >.npmrc", &plant] {
        let scratch = Scratch::new();
        scratch.shell(before);
        let job = scratch.start(&format!("while read; do {read}; done </dev/stdin & echo started; wait"));
        for _ in 0..2 {
            scratch.shell(&plant);
            let look = json!({"job_id": job, "chars": "\n", "wait_for": "looked"});
            assert_eq!(scratch.call("write_stdin", look.clone())["stdout"], "looked\n", "{before}");
            assert_eq!(scratch.stdout(&read), "looked\n", "{before}");
            assert_eq!(scratch.call("write_stdin", look)["stdout"], "looked\n", "{before}");
        }
        for file in CREDENTIALS.split(' ') {
            let result = scratch.call("read_file", json!({"path": format!("~/{file}")}));
            assert_refused(&result, "not_permitted", "hidden");
        }
    }
}

#[test]
fn credentials_are_hidden_where_variables_and_links_put_them() {
    let scratch = Scratch::new();
    let script = r#"cd ../outside; mkdir codex claude gh hf ssh ~/dots ~/dots/cargo; ln -s $PWD/ssh ~/.ssh; ln -s dots/cargo ~/.cargo
        export CODEX_HOME=$PWD/codex CLAUDE_CONFIG_DIR=$PWD/claude GH_CONFIG_DIR=$PWD/gh HF_HOME=$PWD/hf NETRC=$PWD/netrc
        echo decoy | tee codex/auth.json claude/.c{redentials,laude}.json gh/hosts.yml hf/token netrc ssh/key ~/.cargo/credentials.toml >/dev/null
        echo plain | tee codex/config.toml ~/.cargo/config.toml >/dev/null; cd ../workspace
        "$STOCKADE" run -c 'grep -rsh -e decoy -e plain ../outside ~; touch ~/.cargo/own $CODEX_HOME/own'; ls ~/.cargo"#;
    assert_eq!(scratch.shell(script), "plain\nplain\nconfig.toml\ncredentials.toml\n");
}

#[test]
fn a_granted_credential_is_for_that_job_alone_and_leaves_nothing_behind() {
    let scratch = Scratch::new();
    scratch.shell("cd; mkdir .ssh .aws; echo key | tee .ssh/key .ssh/known_hosts .aws/credentials .netrc");
    for (permission, file) in [
        ("~/.netrc", "~/.netrc"),
        ("~/.aws", "~/.aws/credentials"),
        ("~/.ssh/known_hosts", "~/.ssh/known_hosts"),
    ] {
        let result = scratch
            .exec_allowing(&format!("read:{permission}"), &format!("cat {file}; ! cat ~/.ssh/key 2>&-"));
        assert_fields(&result, json!({"status": "completed", "stdout": "key\n", "notes": null}));
        let result = scratch.exec(&format!("cat {file}"));
        assert_fields(
            &result,
            json!({"stdout": null, "denied": [scratch.permission("read", &file.replace('~', "home"))]}),
        );
    }
}

#[test]
fn a_session_can_have_its_own_file_under_a_hidden_name() {
    let scratch = Scratch::new();
    scratch.write("home/.npmrc", "//registry.example/:_authToken=decoy\n");
    scratch.stdout("npm config set fund false");
    scratch.kill(scratch.keeper());
    assert_eq!(scratch.stdout("cat ~/.npmrc"), "fund=false\n");
    assert_contains(&scratch.call("read_file", json!({"path": "~/.npmrc"}))["text"], "fund=false");
}

#[test]
fn a_result_says_once_what_exists_only_in_the_session() {
    let scratch = Scratch::new();
    assert_eq!(notes(&scratch.exec("mkdir -p ~/.cache/pip ~/.npm/_logs")), "");
    let install = "mkdir -p ~/.local/bin; touch ~/.local/bin/tool ~/.toolrc";
    let told = notes(&scratch.exec(install));
    assert_contains(&told, "only in this session's home");
    assert_contains(&told, "~/.local/bin/tool, ~/.toolrc");
    scratch.kill(scratch.keeper());
    assert_eq!(notes(&scratch.exec(install)), "");
    let told = notes(&scratch.exec("echo work >~/report.txt"));
    assert!(told.contains("~/report.txt") && !told.contains("tool"), "{told}");
}

#[test]
fn jobs_share_sockets_in_the_home_and_reach_none_of_the_hosts_there() {
    let scratch = Scratch::new();
    scratch.shell("mkdir ~/papers ~/.tool");
    let _hosts = ["papers/s", ".tool/s", "s"]
        .map(|name| std::os::unix::net::UnixListener::bind(scratch.path("home").join(name)).unwrap());
    let socket = "import socket, sys; s = socket.socket(socket.AF_UNIX)";
    scratch.start(&format!(
        "cd; mkdir .daemon; python3 -c '{socket}; s.bind(\".daemon/s\"); s.listen(); print(1); input()'"
    ));
    let script = format!(
        "cd; for path in papers/s .tool/s s .daemon/s; do python3 -c '{socket}; s.connect(sys.argv[1])' $path 2>&- && echo $path; done"
    );
    assert_eq!(scratch.stdout(&script), ".daemon/s\n");
}

#[test]
fn a_state_folder_and_a_workspace_in_the_home_work() {
    let scratch = Scratch::new();
    let state = scratch.path("home/.local/state/stockade");
    let scratch = scratch.with_state(state);
    for folder in ["code/app", ".config/editor"] {
        scratch.write(&format!("home/{folder}/stockade.toml"), "");
        let script = "touch made ~/.own && ! ls ~/.local/state/stockade 2>&-";
        let result =
            scratch.call_with(&["-C", &format!("../home/{folder}")], "exec_command", json!({"cmd": script}));
        assert_fields(&result, json!({"status": "completed", "stdout": null}));
        assert!(scratch.path(&format!("home/{folder}/made")).exists());
    }
}

#[test]
fn with_strict_reads_the_home_is_writable_and_shows_only_toolchains() {
    let scratch = Scratch::new();
    scratch.configure("reads = \"strict\"");
    scratch.shell("cd; mkdir -p .nvm papers; echo 1 | tee .nvm/a papers/a .toolrc");
    scratch.stdout("cd; mkdir .novel && echo 2 | tee .novel/a .nvm/b");
    assert_eq!(scratch.stdout("cd; cat .nvm/* .novel/a papers/a .toolrc 2>&-; true"), "1\n2\n2\n");
    assert_eq!(scratch.shell("ls ~/.nvm"), "a\n");
}

/// The kernel refuses an overlay of a folder that has a mount in it.
#[test]
fn where_the_home_cannot_be_overlaid_that_is_said_and_its_caches_still_work_and_later_carry_over() {
    let scratch = Scratch::new();
    scratch.shell("cd; mkdir .npm .ssh disk; echo decoy >.ssh/key");
    let script = r#"mount -t tmpfs none ~/disk
        for _ in 1 2; do "$STOCKADE" call exec_command '{"cmd": "echo kept >~/.npm/x; ! touch ~/.rc && ! cat ~/.ssh/key"}'; done
        "$STOCKADE" status; "$STOCKADE" stop --all; kill "$(cat ../state/workspaces/*/sessions/default/keeper.pid)""#;
    let output = scratch.command("unshare").args(["-Urm", "bash", "-c", script]).output().unwrap();
    let output = (&output.stdout).text();
    let [first, second] = [0, 1]
        .map(|line| serde_json::from_str::<serde_json::Value>(output.lines().nth(line).unwrap()).unwrap());
    assert_fields(&first, json!({"status": "completed"}));
    assert_contains(&notes(&first), "The home is read-only but for its package caches");
    assert!(
        !first["denied"].as_array().unwrap().contains(&json!(scratch.permission("write", "home"))),
        "{first}"
    );
    assert_eq!(notes(&second), "");
    assert_contains(&output, "no mount inside it");

    scratch.stdout("true");
    assert_eq!(scratch.stdout("touch ~/.rc; cat ~/.npm/x"), "kept\n");
}

#[test]
fn gc_clears_caches_keeps_installs_and_reclaims_the_home_of_a_workspace_that_is_gone() {
    let scratch = Scratch::new();
    let fill = "cd; mkdir -p .cache .cargo/bin; head -c 3M /dev/urandom | tee .cache/a >.cargo/bin/b; chmod 0 .cargo";
    scratch.stdout(fill);
    scratch.write("outside/gone/stockade.toml", "");
    assert_fields(
        &scratch.call_with(&["-C", "../outside/gone"], "exec_command", json!({"cmd": fill})),
        json!({"status": "completed"}),
    );
    scratch.shell("rm -r ../outside/gone");
    let large = "cd ../state; chmod -R u+rX .; find . -size +2M -name '[ab]' -printf %f";
    assert_eq!(scratch.shell(large).len(), 4);

    assert!(scratch.run(&["gc"]).status.success());
    assert_eq!(scratch.shell(large), "b");
    assert_eq!(scratch.stdout("cd; ls .cache .cargo/bin/b 2>&-; mkdir .cache"), ".cargo/bin/b\n");
    assert!(scratch.run(&["gc", "--all"]).status.success());
    assert_eq!(scratch.shell(large), "");
    assert_eq!(scratch.stdout("cd; ls -A; touch .again"), ".config\n");
}
