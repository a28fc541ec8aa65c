use std::process::Command;

use fastrand::Rng;

use super::hunks::MAX_COMPARED_LINES;
use super::merge_lines;

type Lines = Vec<Vec<u8>>;

/// Lines that a file has many of, and those that another splitter or a decoder would trip over.
const COMMON: [&[u8]; 8] = [b"\n", b"}\n", b"    }\n", b"\r\n", b"}\r\n", b"a\rb\n", b"\xff\xfe\n", b"\r"];

fn by_git(texts: [&[u8]; 3]) -> Option<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in ["base", "ours", "theirs"].into_iter().zip(texts) {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut git = Command::new("git");
    git.args(["merge-file", "-p", "ours", "base", "theirs"]).current_dir(&folder);
    let output = git.env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
    assert!(output.status.code().is_some_and(|code| code < 128), "{output:?}");
    output.status.success().then_some(output.stdout)
}

/// `percent` of them are common ones, of the first `kinds`.
fn lines(random: &mut Rng, count: usize, [percent, kinds]: [usize; 2]) -> Lines {
    let line = |_| match random.usize(..100) < percent {
        true => COMMON[random.usize(..kinds)].into(),
        false => format!("line {}\n", random.u32(..)).into(),
    };
    (0..count).map(line).collect()
}

fn edit(random: &mut Rng, text: &mut Lines, style: [usize; 2]) {
    let (start, count) = (random.usize(..=text.len()), if random.bool() { 1 } else { random.usize(1..12) });
    let span = start..text.len().min(start + count);
    let (gone, new, at) = match random.u8(..5) {
        0 => (start..start, lines(random, count, style), start),
        1 => (span, Vec::new(), start),
        2 => (span, lines(random, count.div_ceil(2), style), start),
        3 => (start..start, text[span].into(), start),
        _ => (span.clone(), text[span.clone()].into(), random.usize(..=text.len() - span.len())),
    };
    text.drain(gone);
    text.splice(at..at, new);
}

fn case(seed: u64) -> [Vec<u8>; 3] {
    let random = &mut Rng::with_seed(seed);
    let style = [[10, 35, 70, 100][random.usize(..4)], random.usize(1..=COMMON.len())];
    let most = [6, 30, 100, 600][random.usize(..4)];
    let count = random.usize(..most);
    let base = lines(random, count, style);
    let mut shared = base.clone();
    if random.u8(..4) == 0 {
        edit(random, &mut shared, style);
    }
    let [ours, theirs] = [(); 2].map(|()| {
        let mut text = shared.clone();
        (0..random.usize(1..=2 + count / 60)).for_each(|_| edit(random, &mut text, style));
        text
    });
    let is_open = random.u8(..6) == 0;
    [base, ours, theirs].map(|lines| {
        let mut text = lines.concat();
        text.pop_if(|last| *last == b'\n' && is_open != (random.u8(..12) == 0));
        text
    })
}

/// `STOCKADE_TEST_CASES` asks for more.
#[test]
fn random_edits_merge_as_they_do_with_git() {
    let cases = std::env::var("STOCKADE_TEST_CASES").map_or(400, |cases| cases.parse().unwrap());
    let mut clean = 0;
    for seed in 0..cases {
        let texts = case(seed);
        let texts = texts.each_ref().map(Vec::as_slice);
        let merged = merge_lines(texts);
        assert!(merged == by_git(texts), "seed {seed}: {:#?}", texts.map(String::from_utf8_lossy));
        clean += u64::from(merged.is_some());
    }
    assert!((cases / 4..cases * 3 / 4).contains(&clean), "{clean} of {cases} were clean");
}

#[test]
fn changes_conflict_if_they_touch_and_differ() {
    for (texts, expected) in [
        (["a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n"], Some("A\nb\nC\n")),
        (["a\nb\n", "A\nb\n", "a\nB\n"], None),
        (["a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n"], Some("A\nb\nC\n")),
        (["a\n", "a\nb\n", "a\nc\n"], None),
        (["", "a\n", "b\n"], None),
        (["a\rb\rc\r", "A\rb\rc\r", "a\rb\rC\r"], None),
        (["a\r\nb\r\nc", "A\r\nb\r\nc", "a\r\nb\r\nc\r\n"], Some("A\r\nb\r\nc\r\n")),
    ] {
        assert_eq!(merge_lines(texts.map(str::as_bytes)), expected.map(Vec::from), "{texts:?}");
    }
}

#[test]
fn a_long_text_is_compared_in_parts_between_the_lines_that_it_has_once() {
    let count = MAX_COMPARED_LINES / 2 + 1000;
    let text = |edits: &[(usize, &str)]| -> String {
        let line = |at| match edits.iter().find(|(place, _)| *place == at) {
            Some((_, new)) => (*new).into(),
            None if at % 10 == 0 => format!("{at}\n"),
            None => format!("common {}\n", at % 10),
        };
        (0..count).map(line).collect()
    };
    let ours = [(0, ""), (511, "one\n"), (519, "two\nmore\n"), (700, ""), (count - 1, "700\nend")];
    let theirs = [(3, "early\n"), (515, ""), (count - 4, "late\n")];
    let merged = merge_lines([text(&[]), text(&ours), text(&theirs)].each_ref().map(String::as_bytes));
    assert!(merged == Some(text(&[&ours[..], &theirs].concat()).into()));
}

#[test]
fn a_long_stretch_of_repeated_lines_that_differs_at_both_ends_is_one_change() {
    let half = "x\n".repeat(MAX_COMPARED_LINES / 2);
    let text = |[top, ends, middle]: [&str; 3]| format!("{top}anchor\n{ends}{half}{middle}{half}{ends}");
    let merge =
        |ours, theirs| merge_lines([["", "", ""], ours, theirs].map(text).each_ref().map(String::as_bytes));
    assert!(merge(["", "y\n", ""], ["top\n", "", ""]) == Some(text(["top\n", "y\n", ""]).into()));
    assert!(merge(["", "y\n", ""], ["", "", "z\n"]).is_none());
}
