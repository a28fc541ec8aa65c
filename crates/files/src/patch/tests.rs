use proptest::prelude::*;

use super::*;

/// Applies a patch of one file.
fn patched(file: &[u8], patch: &str) -> Result<String, Refusal> {
    let bytes = hunks::apply("f", file, &Patch::parse(patch)?.0[0].hunks, &mut Vec::new())?;
    Ok(bytes.escape_ascii().to_string())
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
