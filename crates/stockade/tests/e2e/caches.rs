//! Package caches are the session's own copies.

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
        assert_eq!(
            scratch.stdout(
                "cd; ls .npm; cat link; ! touch new 2>&- && ! touch note 2>&- && ! touch .local/bin/x 2>&-"
            ),
            "entry\nkept\n"
        );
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
