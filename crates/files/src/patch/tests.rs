use std::path::Path;

use proptest::prelude::*;

use super::*;

/// Applies a patch of one file.
fn patched(file: &[u8], patch: &str) -> Result<String, Refusal> {
    Ok(Patch::parse(patch)?.apply_to(file)?.escape_ascii().to_string())
}

fn update(hunks: &str) -> String {
    format!("*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch\n")
}

#[test]
fn hunks_land_where_they_say_and_leave_other_bytes_alone() {
    for (file, hunks, expected) in [
        (
            &b"def a():\n  x\ndef b():\n  x\n"[..],
            "@@ def b():\n-  x\n+  y",
            &b"def a():\n  x\ndef b():\n  y\n"[..],
        ),
        (
            b"class A:\n f:\n  x\nclass B:\n f:\n  x\n",
            "@@ class B\n@@ f:\n  f:\n-  x",
            b"class A:\n f:\n  x\nclass B:\n f:\n",
        ),
        (b"x\na\nx\n", "-x\n+y\n*** End of File", b"x\na\ny\n"),
        (b"x\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", b"1\n2\n"),
        (b"a", "@@\n+b", b"a\nb"),
        (b"a\nb\n", "@@ a\n+new", b"a\nnew\nb\n"),
        (b"a\n\nb\n", " a\n\n-b\n+c", b"a\n\nc\n"),
        (
            b"\xef\xbb\xbfa \r\n\xe9 1\r\nz",
            " a\n-\u{fffd} 1\n+\u{fffd} 2\n z\n+new",
            b"\xef\xbb\xbfa \r\n\xe9 2\r\nz\r\nnew",
        ),
    ] {
        let expected = expected.escape_ascii().to_string();
        assert_eq!(patched(file, &update(hunks)).unwrap(), expected);
        assert_eq!(patched(file, &update(hunks).replace('\n', "\r\n")).unwrap(), expected);
    }
    assert_eq!(patched(b"x\n0\n0\nx\n", "--- f\n+++ f\n@@ -3 +3 @@\n-x\n+y\n").unwrap(), "x\\n0\\n0\\ny\\n");
    assert_eq!(patched(b"-- a\nb\n", "--- f\n+++ f\n@@\n b\n+c\n").unwrap(), "-- a\\nb\\nc\\n");
}

#[test]
fn what_codex_overlooks_is_overlooked() {
    for (file, hunks, expected) in [
        ("a\nb\nc\n", "@@\n-a\n+A\n\n@@\n-c\n+C", "A\nb\nC\n"),
        ("a\nb\nc\n", "@@\n-a\n+A\n b\n\n\n@@\n-c\n+C", "A\nb\nC\n"),
        ("a\nb\nc\n", "@@ a\n+A\n\n@@\n-c\n+C", "a\nA\nb\nC\n"),
        ("x\ny\nx\n\nb\n", "@@\n-x\n+X\n\n@@\n-b\n+B", "x\ny\nX\n\nB\n"),
        ("a\nb\n", "@@\n-b\n+B\n ", "a\nB\n"),
        ("a\nb\n", "@@\n-b\n+B\n \n*** End of File", "a\nB\n"),
        ("a\nb\n", "@@\n b\n \n+c", "a\nb\n\nc\n"),
        ("a\nb\n", "@@\n-b\n-\n+B\n+", "a\nB\n"),
        ("a – b 1\n", "@@\n-a - b 1\n+a - b 2", "a – b 2\n"),
        ("a\u{a0}b\u{a0}\nx\n", "@@\n a b\n-x\n+y", "a\u{a0}b\u{a0}\ny\n"),
        ("x\nit’s − 1\nx\n", "@@ it's - 1\n-x\n+y", "x\nit’s − 1\ny\n"),
        ("*** End Patch\nx\n", "@@\n *** End Patch\n-x\n+y", "*** End Patch\ny\n"),
    ] {
        let expected = expected.as_bytes().escape_ascii().to_string();
        assert_eq!(patched(file.as_bytes(), &update(hunks)), Ok(expected), "{hunks:?}");
    }
    let indented = " *** Begin Patch\n  *** Update File: f\n-a\n+b\n *** End Patch \n";
    assert_eq!(patched(b"a", indented).unwrap(), "b");
    assert_eq!(
        Patch::parse("*** Begin Patch\n*** Add File: n\n+x\n  *** Delete File: f\n*** End Patch")
            .unwrap()
            .0
            .len(),
        2
    );
}

#[test]
fn an_anchor_must_leave_one_place_for_its_hunk() {
    let outcome = |file: &str, hunks: &str| match patched(file.as_bytes(), &update(hunks)) {
        Ok(patched) => patched.replace("\\n", "\n"),
        Err(refusal) => refusal.message,
    };
    let functions = "def foobar():\n x\ndef foo(a):\n x\n";
    let classes = "class A:\ndef foo():\n x\nclass B:\ndef foo():\n x\n";
    for (file, hunks, expected) in [
        (functions, "@@ def foo\n- x\n+ y", "both line 2 and line 4. Its anchor is ambiguous"),
        (functions, "@@ def foo\n+ y", "both line 2 and line 4"),
        (&format!("class A:\n{functions}"), "@@ class A\n@@ def foo\n- x", "both line 3 and line 5"),
        (classes, "@@ def foo():\n- x", "both line 3 and line 6"),
        (classes, "@@ class\n@@ def foo():\n- x", "both line 3 and line 6"),
        (functions, "@@ def foo(\n- x\n+ y", "def foobar():\n x\ndef foo(a):\n y\n"),
        (functions, "@@ def foo\n def foo(a):\n- x\n+ y", "def foobar():\n x\ndef foo(a):\n y\n"),
        ("def foobar():\n z\ndef foo(a):\n x\n", "@@ def foo\n- x\n+ y", "def foo(a):\n y\n"),
        (classes, "@@ class A\n@@ def foo\n- x\n+ y", "class A:\ndef foo():\n y\n"),
        (classes, "@@ def foo():\n- x\n+ 1\n@@ def foo():\n- x\n+ 2", " 1\nclass B:\ndef foo():\n 2\n"),
    ] {
        let outcome = outcome(file, hunks);
        assert!(outcome.contains(expected), "{hunks:?}: {outcome}");
    }
}

#[test]
fn a_format_error_and_a_mismatch_differ_and_name_their_line() {
    use ErrorCode::{InvalidPatch, PatchMismatch};
    for (patch, code, words) in [
        (update("@@\n-a\nb"), InvalidPatch, "Line 5 "),
        (update("@@"), InvalidPatch, "Line 3 "),
        ("*** Begin Patch\n*** Update File: f\n-a".into(), InvalidPatch, "End Patch` is missing"),
        ("*** Begin Patch\n*** Change File: f\n*** End Patch".into(), InvalidPatch, "Line 2 "),
        ("--- f\n+++ f\n@@ -1,2 +1,2 @@\n-a\n+b\n".into(), InvalidPatch, "Line 3 "),
        ("--- f\n+++ f\n@@ -1 +1 @@\n-a\n+b\n+c\n".into(), InvalidPatch, "Line 6 "),
        ("hello".into(), InvalidPatch, "Line 1 "),
        (update("@@\n-a\n@@\n-zzz"), PatchMismatch, "line 5 of the patch"),
        (update("@@\n-x"), PatchMismatch, "both line 2 and line 3"),
        (update("@@ nowhere\n-a"), PatchMismatch, "anchor"),
    ] {
        let refusal = patched(b"a\nx\nx\n", &patch).unwrap_err();
        assert!(refusal.code == code && refusal.message.contains(words), "{patch}: {refusal:?}");
    }
}

#[test]
fn a_mark_or_a_bare_cr_in_a_line_is_text() {
    for (file, hunk, expected) in [
        ("a\n\u{feff}b\n", "@@ -2 +2 @@\n-\u{feff}b\n+\u{feff}c\n", "a\n\u{feff}c\n"),
        ("\u{feff}a\nb\n", "@@ -2 +2 @@\n-b\n+\u{feff}c\n", "\u{feff}a\n\u{feff}c\n"),
        ("\u{feff}a\n", "@@ -1 +1 @@\n-\u{feff}a\n+a\n", "a\n"),
        ("\u{feff}a\n", "@@ -1 +1 @@\n-a\n+\u{feff}b\n", "\u{feff}b\n"),
        ("a\nb\r", "@@ -1 +1 @@\n-a\n+c\n", "c\nb\r"),
        ("a\n", "@@ -1 +1 @@\n-a\n+b\r\n\\\n", "b\r"),
        ("a\r", "@@ -1 +1 @@\n-a\r\n\\\n+a\r\n", "a\r\n"),
    ] {
        let patched = patched(file.as_bytes(), &format!("--- f\n+++ f\n{hunk}")).unwrap();
        assert_eq!(patched, expected.as_bytes().escape_ascii().to_string(), "{hunk:?}");
    }
}

#[test]
fn a_message_quotes_only_the_start_of_a_long_line() {
    let long = "x".repeat(5000);
    for patch in [update(&long), update(&format!("@@ {long}\n-a")), format!("*** Begin Patch\n{long}")] {
        let message = patched(b"a\n", &patch).unwrap_err().message;
        assert!(message.len() < 300 && message.contains("xxx…"), "{message}");
    }
}

#[test]
fn exact_hunks_cost_one_pass_and_others_are_cut_off() {
    let file: String = (0..300).map(|n| format!("line {n};\n")).collect();
    let apply = |hunk: fn(usize) -> String| {
        let text = update(&(0..300).map(hunk).collect::<String>());
        let (patch, mut effort) = (Patch::parse(&text).unwrap(), Effort::searching(2 * file.len()));
        hunks::apply(
            "f",
            file.as_bytes(),
            &patch.0[0].hunks,
            &Default::default(),
            &mut Vec::new(),
            &mut effort,
        )
        .map_err(|refusal| refusal.code)
    };
    assert_eq!(apply(|n| format!("@@\n-line {n};\n")), Ok(Vec::new()));
    assert_eq!(apply(|n| format!("@@\n-line {n}; \n")), Err(ErrorCode::TooLarge));
    assert_eq!(apply(|n| format!("@@ line {n}\n+new\n")), Err(ErrorCode::TooLarge));
}

#[test]
fn a_file_counts_each_time_that_it_is_read() {
    let workspace = "/nonexistent".into();
    let mode = stockade_policy::Mode::Workspace;
    let view = crate::View {
        workspace,
        home: None,
        mode,
        layout: None,
        unreadable: Vec::new(),
        mounted: Default::default(),
    };
    let (mut draft, path) = (WriteDraft::new(&view, &[], 0), Path::new("/nonexistent/f"));
    draft.replace(path.into(), &"a".repeat(1 << 20), None).unwrap();
    assert_eq!((0..300).take_while(|_| draft.read(path).is_ok()).count(), 256);
}

proptest! {
    #![proptest_config(crate::text::seeded())]

    #[test]
    fn the_diff_of_two_texts_turns_one_into_the_other(old in "([ab+ -]{0,2}\n){0,12}a?", new in "([ab+ -]{0,2}\n){0,12}b?", end in "\r?\n") {
        prop_assume!(old != new);
        let (old, new) = (old.replace('\n', &end), new.replace('\n', &end));
        let diff = String::from_utf8(stockade_changes::hunks(old.as_bytes(), new.as_bytes(), 3)).unwrap();
        prop_assert_eq!(patched(old.as_bytes(), &format!("--- a/f\n+++ b/f\n{diff}")).unwrap(), new.as_bytes().escape_ascii().to_string());
    }

    #[test]
    fn no_mix_of_patch_lines_panics(lines in prop::collection::vec(prop::sample::select(&[
        "*** Begin Patch", "*** End Patch", "*** Update File: f", "*** Add File: f", "*** Move to:", "*** End of File", "@@", "@@ a",
        "@@ -1 +1 @@", "@@ -0,0 +1 @@", "@@ -18446744073709551615,1 +1,0 @@", "--- f", "+++ f", "--- \"é\\", "diff --git éa é",
        "-a", "+é", " a", "", "\\", "-\u{feff}a", "+\r", "rename to", "new mode 1",
    ][..]), 0..9), start in prop::sample::select(&["", "*** Begin Patch\n*** Update File: f\n", "--- f\n+++ f\n"][..]), file in "[a\r\n]{0,6}") {
        let patch = format!("{start}{}\n*** End Patch", lines.join("\n"));
        if let Err(refusal) = patched(file.as_bytes(), &patch) {
            prop_assert!(matches!(refusal.code, ErrorCode::InvalidPatch | ErrorCode::PatchMismatch));
        }
    }
}
