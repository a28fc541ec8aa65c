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
        let snapshot = Snapshot::new(top.join("w"), Blobs::at(top.join("blobs")), &top.join("cache"), bounds);
        let mut fixture = Self { folder, snapshot };
        assert_eq!(fixture.after(setup), "");
        fixture
    }

    fn large(setup: &str) -> Self {
        Self::new(setup, Bounds { small: 0, ..Bounds::default() })
    }

    /// The files as `+added ~modified -deleted`, and then `!gaps`.
    fn after(&mut self, script: &str) -> String {
        assert!(
            Command::new("bash")
                .args(["-ec", script])
                .current_dir(self.folder.path().join("w"))
                .status()
                .unwrap()
                .success()
        );
        let Findings { entries, gaps, .. } = self.snapshot.look(&BTreeSet::new(), &mut |_| {});
        let Changes { added, modified, deleted, .. } = Changes::of(&entries);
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
    fixture.snapshot.watcher.give_up();
    assert_eq!(fixture.after("echo 3 >f"), "~f");
    assert_eq!(fixture.after("echo 4 >f"), "~f");
}

#[test]
fn past_a_limit_an_old_file_is_never_taken_for_a_new_one() {
    let mut fixture = Fixture::new(
        "mkdir d; echo 123 >a; echo 456 >b; touch d/x d/y",
        Bounds { files: 4, bytes: 6, small: 0 },
    );
    assert_eq!(fixture.after("rm a b; echo 1 >d/y"), "-a -b !b");
    assert_eq!(fixture.snapshot.blind_spots().collect::<Vec<_>>(), [("d".into(), Gap::TooManyFiles)]);
}
