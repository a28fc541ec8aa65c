//! Any patch, against any file.

use stockade_files::Patch;
use stockade_policy::ErrorCode;

use crate::input::{fields, seed, text};

pub fn check(input: &[u8]) {
    let [file, patch] = fields(input);
    let patch = text(patch);
    let (refusal, expected) = match Patch::parse(&patch).map(|parsed| parsed.apply_to(file)) {
        // A line can gain a CR, and the last a line end.
        Ok(Ok(patched)) => return assert!(patched.len() <= file.len() + 2 * patch.len()),
        Ok(Err(refusal)) => (refusal, ErrorCode::PatchMismatch),
        Err(refusal) => (refusal, ErrorCode::InvalidPatch),
    };
    assert_eq!(refusal.code, expected);
    // It quotes one line of the patch, and a mismatch some of the file's too.
    let most = if expected == ErrorCode::InvalidPatch { 400 } else { 3200 };
    assert!(refusal.message.chars().count() <= most, "{refusal}");
    assert!(refusal.message.contains("of the patch"), "{refusal}");
}

pub fn seeds() -> Vec<Vec<u8>> {
    let patches = [
        "*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ fn a\n-  x\n+  y\n@@\n it's\n+z\n*** End of File\n*** End Patch\n",
        "```\n*** Begin Patch\n*** Add File: n\n+one\n*** Delete File: f\n*** End Patch\n```",
        "--- a/f\n+++ b/f\n@@ -2,2 +2,2 @@\n-  x\n+  y\n }\n@@ -4 +4 @@\n-it's\n\\ No newline at end of file\n+end\n",
        "diff --git \"a/\\303\\251\" b/g\nold mode 100644\nnew mode 100755\nrename from f\nrename to g\n",
    ];
    patches.map(|patch| seed(&[], &["\u{feff}fn a() {\r\n  x \n}\nit’s".as_bytes(), patch.as_bytes()])).into()
}
