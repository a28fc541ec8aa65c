use stockade_policy::Mode;

use super::*;

fn found(workspace: &Path, path: &str, masker: &Masker) -> Result<Vec<String>, Refusal> {
    let view = View {
        workspace: workspace.into(),
        home: None,
        mode: Mode::ReadOnly,
        layout: None,
        unreadable: Vec::new(),
        mounted: Default::default(),
    };
    let query = Query {
        pattern: Some("second"),
        is_literal: true,
        glob: None,
        path: path.as_ref(),
        label: None,
        limit: 9,
        budget: 999,
    };
    search(&view, &query, masker, &|| false).map(|found| found.lines)
}

#[test]
fn a_fifo_is_refused_by_name_and_skipped_in_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    rustix::fs::mkfifoat(CWD, folder.path().join("pipe"), 0o600.into()).unwrap();
    let refusal = found(folder.path(), "pipe", &Masker::default()).unwrap_err();
    assert_eq!(refusal.message, "pipe is not a regular file. Use a command for it.");
    assert_eq!(found(folder.path(), ".", &Masker::default()).unwrap(), [""; 0]);
}

#[test]
fn one_line_of_a_secret_is_masked() {
    let (folder, secret) =
        (tempfile::tempdir().unwrap(), &b"the first line of a key\nthe second \xff line of a key\n"[..]);
    std::fs::write(folder.path().join("f"), secret).unwrap();
    assert_eq!(found(folder.path(), "f", &Masker::new([("KEY", secret)])).unwrap(), ["f:2:[secret:KEY]"]);
}
