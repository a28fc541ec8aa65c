use std::process::Command;

use super::*;
use crate::Changes;

struct Fixture {
    folder: tempfile::TempDir,
    snapshot: Snapshot,
}

impl Fixture {
    fn new(setup: &str, bounds: Bounds) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        std::fs::create_dir(top.join("w")).unwrap();
        let snapshot = Snapshot::new(
            top.join("w"),
            Default::default(),
            Blobs::at(top.join("blobs")),
            &top.join("cache"),
            bounds,
        );
        let mut fixture = Self { folder, snapshot };
        assert_eq!(fixture.after(setup), "");
        fixture
    }

    fn large(setup: &str) -> Self {
        Self::new(setup, Bounds { small: 0, ..Bounds::default() })
    }

    fn left_out(&self) -> String {
        let each = self
            .snapshot
            .left_out()
            .into_iter()
            .map(|LeftOut { path, gap, .. }| format!("{} {gap:?}", path.display()));
        each.collect::<Vec<_>>().join(", ")
    }

    /// The files as `+added ~modified -deleted`, and then `!gaps`.
    fn after(&mut self, script: &str) -> String {
        assert!(
            Command::new("bash")
                .args(["-ec", script])
                .env("GIT_CONFIG_GLOBAL", "/dev/null")
                .current_dir(self.folder.path().join("w"))
                .status()
                .unwrap()
                .success()
        );
        let Findings { entries, gaps, .. } = self.snapshot.look(&BTreeSet::new(), &mut |_| {});
        let Changes { added, modified, deleted, .. } = crate::summarize(&entries);
        let gaps = gaps
            .into_keys()
            .chain(entries.iter().filter(|entry| entry.gap().is_some()).map(|entry| entry.path.clone()));
        let lists = [
            ("+", added),
            ("~", modified),
            ("-", deleted),
            ("!", gaps.map(|path| path.display().to_string()).collect()),
        ];
        lists
            .iter()
            .flat_map(|(sign, paths)| paths.iter().map(move |path| format!("{sign}{path}")))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

#[test]
fn moved_folders_stay_watched() {
    let mut fixture = Fixture::large("mkdir -p a/s z; echo 1 >a/s/f; echo 2 >z/g");
    assert_eq!(fixture.after("mv a t; mv z a; mv t z"), "+a/g +z/s/f -a/s/f -z/g");
    assert_eq!(fixture.after("echo 3 >z/s/f; echo 4 >a/g"), "~a/g ~z/s/f");
    assert_eq!(fixture.after("touch a/g; echo 3 >z/s/f; echo x >t; rm t"), "");
}

#[test]
fn a_write_through_one_hard_link_changes_them_all() {
    let mut fixture = Fixture::large("mkdir d; echo 1 >a; echo 1 >o; ln o ../outside");
    assert_eq!(fixture.after("ln a d/b; echo 2 >>d/b"), "+d/b ~a");
    assert_eq!(fixture.after("echo 3 >>a; echo 3 >>../outside"), "~a ~d/b ~o");
    assert_eq!(Fixture::new("echo 1 >a", Bounds::default()).after("ln a b; echo 2 >b; rm b"), "~a");
}

#[test]
fn a_change_of_ignore_rules_adds_and_deletes_nothing() {
    let mut fixture = Fixture::large(
        "mkdir old new; echo 1 >old/f; echo 1 >new/f; echo 1 >new/g; printf 'old/\\r\\n.env' >.gitignore",
    );
    assert_eq!(fixture.after("echo 1 >.env; echo 2 >old/f"), "+.env !old");
    assert_eq!(fixture.after("echo new >.gitignore; rm new/g"), "~.gitignore -new/g !new !old");
    assert_eq!(fixture.after("rm old/f new/f"), "-old/f !new");
}

#[test]
fn an_overflow_or_a_lack_of_watches_loses_nothing() {
    let mut fixture = Fixture::large("echo 1 >f; touch a b");
    let queue: usize =
        std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    assert_eq!(
        fixture.after(&format!("for i in $(seq {}); do : >a; : >b; done; echo 2 >f", queue / 2)),
        "~f"
    );
    fixture.snapshot.inventory.watcher.give_up();
    assert_eq!(fixture.after("echo 3 >f"), "~f");
    assert_eq!(fixture.after("echo 4 >f"), "~f");
}

#[test]
fn a_crowded_folder_is_left_out_and_the_rest_is_not() {
    let bounds = Bounds { files: 40, small: 0, ..Bounds::default() };
    for crowd in ["touch data/{1..60}", "mkdir data/{1..60}", "mkdir data/{a,b}; touch data/{a,b}/{1..60}"] {
        for is_at_start in [true, false] {
            let crowd = format!("mkdir data; {crowd}");
            let mut fixture = Fixture::new(
                &format!("mkdir src; echo 1 >src/a; {}", if is_at_start { &crowd } else { ":" }),
                bounds,
            );
            if !is_at_start {
                let found = fixture.after(&format!("{crowd}; echo 2 >src/a"));
                assert!(found.starts_with("~src/a !data") && !found.contains('+'), "{found}");
            }
            assert_eq!(fixture.left_out(), "data TooManyFiles");
            assert_eq!(fixture.after("rm src/a; echo 1 >src/b"), "+src/b -src/a");
            assert!(fixture.after("rm -rf data/1 data/a/1").starts_with("!data"));
        }
    }
}

#[test]
fn the_limit_on_files_clears_with_its_cause_and_an_old_file_is_never_taken_for_a_new_one() {
    for (relief, left_out) in
        [("rm data/{5..60}", ""), ("mv data ..", ""), ("echo data >.gitignore", "data IgnoredFolder")]
    {
        let mut fixture = Fixture::new(
            "mkdir data; touch data/{1..60}",
            Bounds { files: 40, small: 0, ..Bounds::default() },
        );
        assert!(!fixture.after(relief).contains("+data"));
        assert_eq!((fixture.left_out(), fixture.snapshot.limits_met().count()), (left_out.into(), 0));
    }
}

#[test]
fn tracked_and_small_files_are_copied_first_and_the_rest_once_there_is_room() {
    let setup = "git init -q; mkdir data src; for f in data/{1..9} model; do head -c 300 /dev/urandom >$f; done; git add model; echo 1 >src/a";
    let mut fixture = Fixture::new(setup, Bounds { bytes: 1000, small: 0, ..Bounds::default() });
    assert_eq!(fixture.left_out(), "data TooManyBytes");
    assert_eq!(fixture.after("echo 2 >>model; rm src/a"), "~model -src/a");
    // New source pushes data out, which is no change to the data.
    assert_eq!(
        fixture.after("for f in src/{a..e}; do head -c 100 /dev/urandom >$f; done"),
        "+src/a +src/b +src/c +src/d +src/e"
    );
    assert!(fixture.after("rm data/{2..9} src/*").contains("!data/9"));
    assert_eq!(fixture.left_out(), "");
    assert_eq!(fixture.after("rm data/1"), "-data/1");
}

#[test]
fn what_git_tracks_is_followed_in_an_ignored_folder() {
    for init in [
        "",
        "--object-format=sha256",
        "--separate-git-dir ../git",
        "; git config core.splitIndex true",
        "; git config index.version 4",
    ] {
        let mut fixture = Fixture::large(&format!(
            "git init -q {init}; mkdir -p out/deep; echo out >.gitignore; touch out/deep/{{kept,later,other}}; git add -f out/deep/kept"
        ));
        assert_eq!(
            fixture.after("echo 1 >out/deep/kept; sed -i s/1/2/ out/deep/kept"),
            "~out/deep/kept",
            "{init}"
        );
        assert_eq!(fixture.after("git add -f out/deep/later"), "");
        assert_eq!(fixture.after("rm -r out"), "-out/deep/kept -out/deep/later !out");
    }
}

#[test]
fn a_touch_deep_in_an_ignored_folder_is_noticed() {
    let mut fixture = Fixture::large("mkdir -p data/raw; touch data/raw/x; echo data >.gitignore");
    assert_eq!(fixture.after("rm data/raw/x"), "!data");
    assert_eq!(fixture.after("mkdir -p data/raw/new/er"), "!data");
    assert_eq!(fixture.after("touch data/raw/new/er/x"), "!data");
    assert_eq!(fixture.after("cat data/raw/new/er/x"), "");
    assert_eq!(fixture.snapshot.blind_spots().count(), 0);
    fixture.snapshot.inventory.watcher.give_up();
    assert_eq!(fixture.snapshot.blind_spots().collect::<Vec<_>>(), [("data".into(), Gap::IgnoredFolder)]);
}

#[test]
fn a_folder_that_ignores_itself_is_no_change_until_it_stops() {
    let mut fixture = Fixture::large("true");
    assert_eq!(
        fixture.after("mkdir -p c/v __pycache__; echo '*' >c/.gitignore; touch c/README c/v/x __pycache__/m"),
        ""
    );
    assert_eq!(fixture.after("mkdir d; printf '*\\n!.gitignore' >d/.gitignore"), "+d/.gitignore");
    assert_eq!(fixture.after("rm c/.gitignore"), "!c");
    assert_eq!(fixture.after("rm c/v/x"), "-c/v/x");
}

#[test]
fn the_limit_clears_when_a_folder_with_too_many_folders_to_watch_is_deleted() {
    let bounds = Bounds { files: 40, small: 0, ..Bounds::default() };
    let mut fixture = Fixture::new("mkdir -p data/all; cd data/all; seq 10100 | xargs mkdir", bounds);
    assert_eq!(fixture.snapshot.blind_spots().count(), 1);
    fixture.after("rm -r data");
    assert_eq!(fixture.after("mkdir -p data/all; touch data/all/a"), "+data/all/a");
}
