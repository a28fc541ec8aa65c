use std::fs;
use std::io::Write;

use super::*;
use crate::{Conflict, Content, Kind};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// `a` and `e` are replaced, `b` is removed, `c` is rewritten in place and `d` is made.
struct Fixture {
    _folder: tempfile::TempDir,
    top: PathBuf,
    journal: PathBuf,
    transaction: Transaction,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let state = folder.path().canonicalize().unwrap();
        let (top, blobs) = (state.join("w"), Blobs::at(state.join("blobs")));
        fs::create_dir(&top).unwrap();
        ["a", "b", "c", "e"].iter().for_each(|name| fs::write(top.join(name), "old text").unwrap());
        fs::hard_link(top.join("c"), state.join("link")).unwrap();
        let kind = Kind::File { size: 3, content: Content::Kept(blobs.put_bytes(b"new").unwrap()) };
        let steps = NAMES.map(|name| {
            let before = Node::observe(&top.join(name), Some(&blobs)).unwrap();
            let after =
                Node { kind: kind.clone(), ..before.clone().unwrap_or(Node::planned(kind.clone(), 0o644)) };
            Step::new(Entry { path: top.join(name), before, after: (name != "b").then_some(after) }, false)
        });
        let transaction = Transaction::new(steps.into(), &blobs).unwrap();
        transaction.write_journal(&state.join("journal")).unwrap();
        Self { _folder: folder, top, journal: state.join("journal"), transaction }
    }

    fn save(&self, name: &str, text: &str) {
        fs::write(self.top.join(name), text).unwrap();
    }

    /// Makes the first steps, and leaves them as a killed process would.
    fn begin(&self, steps: usize) -> Vec<Move> {
        let mut moves = self.transaction.moves();
        pass::run(&mut moves[..steps], &self.transaction.blobs(), &mut |_, obstacle| Err(obstacle)).unwrap();
        moves
    }

    fn recover(&self) -> TransactionOutcome {
        Transaction::interrupted(&self.journal).unwrap().unwrap().recover()
    }

    /// Each as `name=text`.
    fn files(&self) -> String {
        let names = disk::list(disk::open(&self.top, OFlags::DIRECTORY).unwrap()).unwrap();
        let show = |(name, _): (PathBuf, _)| {
            format!("{}={}", name.display(), fs::read_to_string(self.top.join(&name)).unwrap())
        };
        names.into_iter().map(show).collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn a_save_after_the_plan_stays_and_nothing_else_changes() {
    for name in NAMES {
        let fixture = Fixture::new();
        fixture.save(name, "mine");
        let (before, inode) =
            (fixture.files(), || disk::stat(&fixture.top.join("a")).unwrap().unwrap().st_ino);
        let first_inode = inode();
        let outcome = fixture.transaction.apply(&fixture.journal, &[], false);
        assert!(
            matches!(&outcome.obstacle, Some((path, Obstacle::Conflict(_))) if path.ends_with(name)),
            "{outcome:?}"
        );
        assert_eq!((fixture.files(), inode()), (before, first_inode));
        assert!(
            outcome.standing.is_empty() && outcome.rescued.is_empty() && outcome.faults.is_empty(),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_file_that_is_open_for_writing_keeps_its_name() {
    for name in ["a", "b", "c"] {
        let fixture = Fixture::new();
        let mut open = fs::File::options().append(true).open(fixture.top.join(name)).unwrap();
        let outcome = fixture.transaction.apply(&fixture.journal, &[], false);
        assert!(
            matches!(outcome.obstacle, Some((_, Obstacle::Conflict(Conflict::OpenForWriting)))),
            "{outcome:?}"
        );
        open.write_all(b" and more").unwrap();
        assert_eq!(fs::read_to_string(fixture.top.join(name)).unwrap(), "old text and more");
    }
}

#[test]
fn a_transaction_that_stopped_at_any_step_is_taken_back_but_for_what_a_person_has_changed() {
    for done in 0..5 {
        let fixture = Fixture::new();
        fixture.begin(done);
        fixture.save("a", "mine");
        if done == 2 {
            fixture.save("c", "ned text");
        }
        let outcome = fixture.recover();
        assert_eq!(fixture.files(), "a=mine, b=old text, c=old text, e=old text", "after {done} steps");
        assert_eq!(
            Vec::from_iter(outcome.standing),
            Vec::from_iter((done > 0).then(|| fixture.top.join("a")))
        );
    }
}

#[test]
fn one_that_stopped_after_its_last_step_stands() {
    let fixture = Fixture::new();
    fixture.begin(5);
    assert!(fixture.recover().obstacle.is_none());
    assert_eq!(fixture.files(), "a=new, c=new, d=new, e=new");
}

#[test]
fn of_two_saves_on_either_side_of_an_exchange_both_are_kept() {
    let fixture = Fixture::new();
    let moves = fixture.begin(1);
    fs::write(&moves[0].aside, "first").unwrap();
    fixture.save("a", "second");
    assert_eq!(fixture.recover().rescued, [(fixture.top.join("a"), fixture.top.join("a.saved-1"))]);
    assert_eq!(fixture.files(), "a=second, a.saved-1=first, b=old text, c=old text, e=old text");
}

#[test]
fn a_journal_of_version_1_is_taken_back_from_the_blobs() {
    let fixture = Fixture::new();
    let journal = fs::read_to_string(&fixture.journal).unwrap();
    fs::write(&fixture.journal, journal.replace(r#""version":2"#, r#""version":1"#)).unwrap();
    fs::remove_file(fixture.top.join("b")).unwrap();
    fixture.save("a", "new");
    fixture.save(&fixture.transaction.draft, "ne");
    assert!(fixture.recover().standing.is_empty());
    assert_eq!(fixture.files(), "a=old text, b=old text, c=old text, e=old text");
}

#[test]
fn a_save_that_was_on_its_way_back_in_steps_arrives() {
    for renames in [1, 2] {
        let fixture = Fixture::new();
        let first = &fixture.begin(1)[0];
        fs::write(&first.aside, "mine").unwrap();
        let steps = [(&first.aside, &first.swap), (&first.step.entry.path, &first.aside)];
        steps.iter().take(renames).for_each(|(from, to)| fs::rename(from, to).unwrap());
        fixture.recover();
        assert_eq!(fixture.files(), "a=mine, b=old text, c=old text, e=old text", "after {renames} renames");
    }
}
