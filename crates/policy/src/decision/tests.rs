use std::path::Path;

use stockade_shell::Script;

use super::paths::PathResolver;
use super::*;
use crate::{Approvals, Config, ConfigFile, Decision, Program, Refusal, Request};

struct Host;

impl Surroundings for Host {
    fn has_own_root(&self) -> bool {
        false
    }

    fn steering(&self, _: &[&str], _: Option<&Path>, _: bool) -> Vec<String> {
        Vec::new()
    }

    fn is_hosts_program(&self, _: &str) -> bool {
        true
    }

    fn is_ordinary(&self, path: &Path) -> bool {
        path.starts_with("/w") && !path.starts_with("/w/.git")
    }

    fn must_be_named(&self, _: &crate::Permission) -> bool {
        false
    }
}

pub(crate) fn judge(request: Request, config: Config) -> Result<Verdict, Refusal> {
    decide(request, config, Path::new("/w"), Some(Path::new("/home/me")), &Host)
}

fn verdict(settings: &str, script: &str) -> Verdict {
    let mut config = Config::default();
    config.apply(&ConfigFile::parse("config.toml".as_ref(), settings).unwrap());
    judge(Request::new(Program::Script(script.into()), "/w".into()), config).unwrap()
}

/// `scripts` are separated by ` ¦ ` or line ends.
#[track_caller]
fn expect(settings: &str, expected: (Decision, Risk), scripts: &str) {
    for script in scripts.split(['¦', '\n']).map(str::trim) {
        let verdict = verdict(settings, script);
        assert_eq!((verdict.decision(), verdict.risk), expected, "{script}: {:?}", verdict.reasons);
    }
}

#[test]
fn ordinary_work_asks_nothing() {
    expect(
        "",
        (Decision::Allow, Risk::Routine),
        r#"for f in *.rs; do wc -l "$f"; done ¦ echo rm ¦ echo 'rm -rf .git' ¦ git -C x log | head 2>/dev/null
        sh -c 'ls' ¦ find . -name x -exec cat {} + ¦ timeout 5 grep -r x . ¦ sed -n 1,5p file"#,
    );
    expect(
        "",
        (Decision::Allow, Risk::Elevated),
        r#"rm -rf build ¦ rm .git/index.lock ¦ rm -rf .github .gitignore ¦ cd build && rm -rf * ¦ rm * ¦ rm -rf '*'
        cd build || exit 1; rm -rf ./* ¦ rm -rf /tmp/x/.git ¦ git clean -fd ¦ git clean -ndx ¦ git reset HEAD~ ¦ echo >x
        git stash push -m drop ¦ git branch -d done ¦ git push -u origin main ¦ git push --follow-tags ¦ sudo ls ¦ pkill x
        find . -name '*.o' -delete ¦ find . -name .git -prune -o -name x -exec rm {} + ¦ $what ¦ rm -rf "$dir"
        set -e; cd build; rm -rf * ¦ find .git -name '*.lock' -delete ¦ git stash -m drop ¦ git clean -fd -e*.txt
        find . -name '*.o' | xargs rm ¦ ls -A | xargs rm ¦ sort -ro a a ¦ find . -type f ! -path './.git/*' -name x -delete"#,
    );
}

#[test]
fn what_undo_cannot_cover_asks() {
    expect(
        "",
        (Decision::Ask, Risk::Destructive),
        r#"a;rm -rf .git ¦ sh -c 'rm -rf .git' ¦ env X=1 git -C . clean -fdx ¦ /bin/rm -r "./.g"it/ ¦ rm -rf .git/objects
        rm -rf . ¦ rm -rf /w ¦ rm -rf * ¦ rm -rf .[!.]* ¦ rm -rf "$PWD" ¦ rm -rf {a,.git} ¦ rm -rf "$x/.git" ¦ rm -fr /
        cd src && rm -rf .. ¦ cd maybe; rm -rf * ¦ a && rm >/dev/null -rf .git ¦ eval rm -rf .git ¦ x=$(rm -rf .git)
        find . -delete ¦ find . -name .git -exec rm -rf {} + ¦ ls | xargs -n1 git branch -D ¦ sudo -u x nohup git reset --hard
        git stash clear ¦ git branch -df x ¦ git push -f ¦ git push origin +main ¦ git push --force-with-lease ¦ git push o :x
        find . -name .git -prune -exec /bin/rm -rf {} + ¦ find . -name .git | xargs rm -rf ¦ find . ! -name '*.rs' -delete
        ls -A | xargs rm -rf ¦ git submodule foreach git clean -fdx ¦ git clean -fdx -enode_modules
        git submodule foreach 'rm -rf .git' ¦ ls -A | xargs rm; ls -A | xargs rm -r
        bash +x -c 'rm -rf .git' ¦ time { rm -rf .git; }"#,
    );
    expect("allow = ['write:~']", (Decision::Ask, Risk::Destructive), "rm -rf ~ ¦ rm -rf ~/other/.git");
    expect("mode = 'read-only'", (Decision::Allow, Risk::Destructive), "rm -rf .git");
    expect("approvals = 'never'", (Decision::Deny, Risk::Destructive), "rm -rf .git");
}

#[test]
fn a_removal_that_there_was_no_time_to_judge_is_a_danger() {
    let (script, resolver) =
        (Script::parse("rm a", Path::new("/w")), PathResolver::new(Path::new("/w"), None));
    let late = PathResolver { deadline: std::time::Instant::now(), ..resolver };
    assert_eq!(dangers::of(&script.commands[0], late).unwrap().reach, danger::Reach::Workspace);
}

#[test]
fn more_asks_where_nothing_is_confined() {
    expect(
        "mode = 'full-access'",
        (Decision::Ask, Risk::Destructive),
        "sudo ls ¦ mkfs.ext4 x ¦ dd of=/dev/sda ¦ cat x >/dev/nvme0n1 ¦ systemctl reboot ¦ pkill node ¦ kill $(pgrep x)
        rm -rf ~ ¦ stockade approve 1 ¦ pgrep x | xargs kill ¦ kill $(ps aux | cut -f2) ¦ cp x /dev/sda ¦ a | tee /dev/sda",
    );
    expect("mode = 'full-access'", (Decision::Allow, Risk::Elevated), "kill -1 123 ¦ dd of=/dev/null");
}

#[test]
fn a_grant_goes_to_its_command_alone() {
    let rule = "[[rules]]\nprefix = ['cargo', 'test']\ndecision = 'allow'\npermissions = ['net:a.example']";
    for script in [
        "RUST_BACKTRACE=1 cargo test >log 2>&1",
        "cd x && timeout 9 'cargo' test a*",
        "cargo test; cargo test",
    ] {
        assert_eq!(verdict(rule, script).grant.permissions.len(), 1, "{script}");
    }
    let borrowers = "cargo test && other ¦ cargo test $(other) ¦ ./cargo test ¦ PATH=. cargo test ¦ cargo test $X ¦ cargo testx
        env LD_PRELOAD=x cargo test ¦ ./env cargo test ¦ cargo test >/dev/tcp/a.example/80 ¦ cargo test >.git/config
        cargo test >~/x ¦ cargo test <(other) ¦ cargo() { other; }; cargo test ¦ cd /tmp && cargo test ¦ cargo test | sh
        sudo cargo test ¦ export PATH=.; cargo test ¦ PATH=.; cargo test ¦ time -o x cargo test ¦ cargo test `other`
        cargo test \"`other`\" ¦ cargo test; >../x ¦ cargo test 'unclosed";
    for script in borrowers.split(['¦', '\n']) {
        assert!(verdict(rule, script).grant.is_empty(), "{script}");
    }
}

#[test]
fn the_strictest_rule_wins_and_only_a_rule_that_names_a_danger_lifts_it() {
    let rules = "rules = [
        {prefix = ['git'], decision = 'allow'}, {prefix = ['git', 'push'], decision = 'ask'},
        {prefix = ['git', 'push', 'prod'], decision = 'deny'}, {prefix = ['git', 'reset', '--hard'], decision = 'allow'}]";
    expect(rules, (Decision::Ask, Risk::Elevated), "git push ¦ a && /usr/bin/git -C x push");
    expect(rules, (Decision::Deny, Risk::Elevated), "git push prod ¦ echo $(sh -c 'git push prod')");
    expect(rules, (Decision::Allow, Risk::Destructive), "git fetch && git reset --hard origin/main");
    expect(rules, (Decision::Ask, Risk::Destructive), "git clean -fdx ¦ $x; git reset --hard");
}

#[test]
fn a_rule_is_saved_only_for_one_plain_command_that_is_no_interpreter() {
    assert_eq!(
        verdict("", "CI=1 git push origin >log").narrowest_rule(&Host).unwrap().prefix,
        ["git", "push", "origin"]
    );
    for script in [
        "bash x.sh",
        "env python3.12 x.py",
        "/usr/bin/node x",
        "a && b",
        "a $b",
        "rm *.o",
        "sudo a",
        "rbash",
        "uv run python",
        "python3.12-dbg",
    ] {
        assert!(verdict("", script).narrowest_rule(&Host).is_err(), "{script}");
    }
}

#[test]
fn a_rule_does_not_follow_its_words_to_another_folder_or_to_unseen_input() {
    let rule = "[[rules]]\nprefix = ['./deploy.sh']\ndecision = 'allow'\npermissions = ['net:a.example']";
    assert!(!verdict(rule, "./deploy.sh").grant.is_empty());
    assert!(verdict(rule, "cd other && ./deploy.sh").grant.is_empty());

    let saved = verdict("", "cd tools && ./gen.sh").narrowest_rule(&Host).unwrap();
    let config = Config { approvals: Approvals::Always, rules: vec![saved], ..Config::default() };
    let decision = |folder: &str, input: &str| {
        let request = Request::new(Program::Script("./gen.sh".into()), folder.into());
        judge(Request { input: crate::Input::Text(input.into()), ..request }, config.clone())
            .unwrap()
            .decision()
    };
    assert_eq!(decision("/w/tools", ""), Decision::Allow);
    assert_eq!([decision("/w/other", ""), decision("/w/tools", "x")], [Decision::Ask; 2]);
}
