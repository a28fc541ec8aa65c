//! A command writes a private copy of the config, and only what is harmless reaches the host.

use serde_json::json;

use super::{exec_in, repositories};
use crate::support::*;

#[test]
fn tracking_remotes_and_identity_reach_the_host_and_the_rest_of_its_file_stays() {
    let scratch = repositories();
    scratch.shell("git init -q --bare ../outside/bare.git; echo '# ours' >>.git/config; git branch -M main; git push -q ../outside/bare.git main:team");
    let inode = "stat -c %i .git/config";
    let before = scratch.shell(inode);
    let script = "git remote add origin ../outside/bare.git && git push -qu origin main && git fetch -q && git switch -q team && \
        git config user.name 'Ada \"A\" #1' && git remote add web https://git.example/x.git && git branch -m team ours";
    let result = scratch.exec_allowing(&scratch.permission("write", "outside/bare.git"), script);
    assert_fields(&result, json!({"status": "completed", "denied": null}));
    assert_eq!(
        scratch.shell("for key in user.name remote.web.url branch.{main,ours}.merge; do git config --local $key; done; grep -c -e '# ours' -e 'branch \"team' .git/config"),
        "Ada \"A\" #1\nhttps://git.example/x.git\nrefs/heads/main\nrefs/heads/team\n1\n"
    );
    assert_eq!(scratch.shell(inode), before);

    scratch.stdout("git remote remove web; git -C vendor/lib config user.name Sub");
    assert_fields(
        &exec_in(&scratch, "../tree", "git config user.email tree@example.com"),
        json!({"denied": null}),
    );
    assert_eq!(
        scratch.shell("git remote; git -C vendor/lib config user.name; git config user.email"),
        "origin\nSub\ntree@example.com\n"
    );
}

#[test]
fn any_other_key_lasts_for_the_job_and_is_named_with_the_permission_that_applies_it() {
    let scratch = repositories();
    let permission = scratch.permission("write", "workspace/.git/config");
    let script = "git config alias.x status && git config user.name Ada && git x -s";
    let result = scratch.exec(script);
    assert_fields(
        &result,
        json!({"status": "completed", "denied": [permission], "denied_seen": [permission]}),
    );
    assert_contains(
        &result["text"],
        "did NOT reach the host's .git/config, which takes only those known to be harmless: alias.x.",
    );
    let show = "git config alias.x; git config user.name";
    assert_eq!((scratch.shell(show), scratch.stdout(show)), ("Ada\n".into(), "Ada\n".into()));

    let result = scratch.exec_allowing(&permission, &format!("{script} && ! touch .git/hooks/x 2>&-"));
    assert_fields(&result, json!({"status": "completed", "notes": null}));
    assert_eq!(scratch.shell(show), "status\nAda\n");
}

#[test]
fn a_remote_that_would_run_a_commands_code_does_not_reach_the_host() {
    let scratch = repositories();
    let before = scratch.read("workspace/.git/config");
    let in_tmp = scratch.state().join("workspaces/any/sessions/default/tmp/r");
    for url in [
        "'ext::sh -c x'",
        "inner.git",
        "$PWD/link/r",
        "ssh://-oProxyCommand=x/y",
        &in_tmp.display().to_string(),
    ] {
        let script = format!(
            "ln -sfn ../outside link; git config remote.r.url {url} && git config remote.pushDefault r"
        );
        assert_contains(&scratch.exec(&script)["text"], "remote.r.url");
        assert_eq!(scratch.read("workspace/.git/config"), before, "{url}");
    }
}

#[test]
fn the_hosts_own_changes_are_kept_and_its_lock_is_respected() {
    let scratch = repositories();
    let job = scratch.start("echo started; read; git config user.name Job; git config core.editor; read");
    scratch.shell("git config core.editor hosts");
    let result = scratch.call("write_stdin", json!({"job_id": job, "chars": "\n", "wait_for": "hosts"}));
    assert_fields(&result, json!({"status": "running", "matched": true, "denied": null}));
    assert_eq!(scratch.shell("git config core.editor; git config user.name"), "hosts\nJob\n");

    scratch.write("workspace/.git/config.lock", "the host's");
    assert_contains(
        &scratch.exec("git config user.name Late")["text"],
        "did NOT reach the host's .git/config: config.lock exists",
    );
    assert_eq!(scratch.shell("cat .git/config.lock; git config user.name"), "the host'sJob\n");
}

#[test]
fn a_copy_that_is_ruined_changes_nothing_and_does_not_reach_the_next_job() {
    let scratch = repositories();
    let before = scratch.read("workspace/.git/config");
    for ruin in [
        "echo '[' >>$copy",
        "rm $copy; mkfifo $copy",
        "ln -sf /etc/passwd $copy",
        "touch $copy.lock",
        "chmod 0 ${copy%/*}",
    ] {
        scratch.stdout(&format!("copy=$(realpath .git/config); {ruin}"));
        assert_eq!(scratch.read("workspace/.git/config"), before, "{ruin}");
        assert_eq!(
            scratch.stdout("git config user.name t && git config --unset user.name && git config core.bare"),
            "false\n"
        );
    }
}

#[test]
fn a_copy_of_the_workspace_has_a_config_of_its_own() {
    let scratch = repositories();
    let script = "cp -a . /tmp/copy && cd /tmp/copy && git config user.name Copy && git config user.name && git status -s";
    assert_eq!(scratch.stdout(script), "Copy\n");
    assert_eq!(scratch.shell("git config user.name"), "t\n");
}

#[test]
fn it_works_without_a_folder_of_hooks_and_not_against_deny() {
    let scratch = repositories();
    scratch.shell("rm -r .git/hooks");
    scratch.stdout("git config user.name Ada");
    scratch.configure("deny = [\"write:.git/config\"]");
    assert_fields(&scratch.exec("git config user.name Other"), json!({"status": "failed"}));
    assert_eq!(scratch.shell("git config user.name"), "Ada\n");
}

#[test]
fn setting_up_husky_again_is_no_denial_and_changing_its_hooks_is() {
    let scratch = repositories();
    let install = "git config core.hooksPath .husky/_ && mkdir -p .husky/_ && cd .husky/_ && rm -f husky.sh && \
        printf '*' >.gitignore && echo old >husky.sh && echo run >pre-commit && chmod +x pre-commit";
    scratch.shell(install);
    let result = scratch.exec(install);
    assert_fields(&result, json!({"status": "completed", "denied": null, "likely_denied": null}));
    assert!(!(&result["text"]).text().contains("host"), "{result}");
    let result = scratch.exec("echo other >.husky/_/pre-commit");
    assert_fields(&result, json!({"denied": [scratch.permission("write", "workspace/.husky/_")]}));
    assert_eq!(scratch.read("workspace/.husky/_/pre-commit"), "run\n");
    assert_eq!(scratch.stdout("cat .husky/_/pre-commit"), "run\n");
}

#[test]
fn a_push_to_a_bare_repository_names_the_permission_for_it() {
    let scratch = repositories();
    scratch.shell("git init -q --bare ../outside/bare.git");
    let (permission, push) =
        (scratch.permission("write", "outside/bare.git"), "git push -q ../outside/bare.git HEAD:main");
    assert_fields(&scratch.exec(push), json!({"status": "failed", "denied": [permission]}));
    assert_fields(&scratch.exec_allowing(&permission, push), json!({"status": "completed"}));
}

#[test]
fn renaming_a_remote_that_is_not_ordinary_loses_nothing() {
    for special in [
        "git remote add origin helper::x",
        "git remote add origin a.example:x; git config --add remote.origin.fetch '+refs/notes/*:refs/notes/*'",
    ] {
        let scratch = repositories();
        scratch.shell(&format!("{special}; git config branch.b.remote origin"));
        let before = scratch.read("workspace/.git/config");
        assert_contains(&scratch.exec("git remote rename origin other")["text"], "did NOT reach");
        assert_eq!(scratch.read("workspace/.git/config"), before);
    }
}

#[test]
fn a_sparse_checkout_can_be_set_changed_and_ended() {
    let scratch = Scratch::new();
    scratch.shell("git init -q; mkdir a b; touch {a,b}/f; git add .; git -c user.name=t -c user.email=t@example.com commit -qm x");
    for (change, expected) in [("set a", "a\na\n"), ("set b", "b\nb\n"), ("disable", "a\nb\n")] {
        let result = scratch.exec(&format!("git sparse-checkout {change}"));
        assert_fields(&result, json!({"status": "completed", "denied": null, "notes": null}));
        assert_eq!(scratch.shell("git sparse-checkout list 2>/dev/null; ls -d [ab]"), expected);
    }
}
