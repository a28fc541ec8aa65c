//! Each kind of file, and each kind of change.

use super::*;

#[test]
fn lines_modes_links_fifos_and_folders_merge() {
    assert_both_apply([
        "lines text script secret gone old/deep/file; ln -s text link; ln -s text dead; mkfifo pipe; mkdir empty open",
        "edit text 2 host; edit script 1 host; chmod 600 secret; lines from_host",
        "edit text 8 fork; chmod +x script; edit secret 1 fork; rm -r gone old dead; rmdir empty; ln -sfn nowhere link
        chmod 600 pipe; mkfifo new_pipe; mkdir -p new/empty; chmod 700 open; : >blank
        lines closed/file; chmod 444 closed/file; chmod 555 closed",
    ]);
}

#[test]
fn what_both_have_done_alike_is_no_conflict() {
    let both =
        "edit text 2 same; rm gone; lines new/file; chmod +x script; ln -s text link; printf '\\0b' >binary";
    assert_merges(
        ["lines text gone script; printf '\\0a' >binary", both, &format!("{both}; edit text 8 fork")],
        &format!("{both}; edit text 8 fork"),
    );
}

#[test]
fn files_folders_and_links_turn_into_each_other() {
    assert_both_apply([
        "lines file_1 file_2 folder_1/a/b folder_2/a kept/a; ln -s kept link_1; ln -s kept link_2",
        ":",
        "rm -r file_* folder_* link_*; lines file_1/a folder_1 link_1 link_2/b; ln -s kept file_2; ln -s kept folder_2",
    ]);
}

#[test]
fn a_path_that_both_have_cleared_takes_what_one_has_put_there() {
    let clear = "rm -r file_* folder_*";
    assert_merges(
        [
            "lines file_1 file_2 folder_1/a folder_2/a",
            &format!("{clear}; lines file_1/host folder_1"),
            &format!("{clear}; lines file_2/fork folder_2"),
        ],
        &format!("{clear}; lines file_1/host folder_1 file_2/fork folder_2"),
    );
}

#[test]
fn a_deleted_folder_stays_for_the_other_sides_new_file() {
    let merged = assert_merges(
        [
            "lines one/old two/deep/old three/old",
            "lines one/new; rm -r two three",
            "rm -r one; lines two/deep/new; chmod 700 three",
        ],
        "rm -r one two three; lines one/new two/deep/new",
    );
    assert_contains(&merged["text"], "stay for the other files in them: one, two, two/deep.");
}

#[test]
fn each_conflict_is_shown_and_nothing_is_touched() {
    let scratch = diverged([
        "lines clean lines next mode here there folder/a linked/a kind; mkdir folder_mode; ln -s a link
        printf '\\0\\n1\\n2\\n3\\n' >binary",
        "edit lines 1 host; edit next 1 host; chmod 600 mode; rm here; edit there 1 host; echo host >added; ln -sfn b link
        edit binary 2 host; lines folder/new; mv linked ../outside; ln -s ../outside/linked .; edit kind 1 host
        chmod 700 folder_mode; lines new_kind added_mode",
        "edit clean 1 fork; edit lines 1 fork; edit next 2 fork; chmod 755 mode; edit here 1 fork; rm there; echo fork >added
        ln -sfn c link; edit binary 4 fork; rm -r folder kind; lines folder linked/new new_kind/a added_mode; ln -s a kind
        chmod 750 folder_mode added_mode",
    ]);
    let kinds = "something else";
    scratch.assert_conflicts(
        "a",
        "default",
        &[
            ("added", "both have added"),
            ("added_mode", "mode"),
            ("binary", "no text file"),
            ("folder", kinds),
            ("folder_mode", "mode"),
            ("here", "deleted here"),
            ("kind", kinds),
            ("lines", "same lines"),
            ("link", "link leads"),
            ("linked", kinds),
            ("mode", "mode"),
            ("new_kind", kinds),
            ("next", "next to each other"),
            ("there", "fork has deleted"),
        ],
    );
    assert_eq!(scratch.shell("ls ../outside/linked"), "a\n");
    scratch.assert_unmerged("a");
}

#[test]
fn a_socket_in_the_way_is_a_conflict() {
    let scratch = diverged([":", ":", "lines place"]);
    std::os::unix::net::UnixListener::bind(scratch.path("workspace/place")).unwrap();
    scratch.assert_conflicts("a", "default", &[("place", "something else")]);
}

#[test]
fn odd_names_and_bytes_arrive_as_they_are() {
    assert_both_apply([
        r"printf '\xff\r\n2\r\n3\r\n4' >$'caf\xe9'; printf '\0a' >binary; echo old >$'old\nline'",
        r"edit $'caf\xe9' 2 host; chmod +x binary",
        r#"printf 5 >>$'caf\xe9'; printf '\0b' >binary; rm old*; mkdir $'\xfe dir'; ln -s $'\xfd' $'\xfe dir/link'
        touch -- -rf '*' ' ' .wh.name $'new\nline' $'\e[31m' "$(printf 'n%.0s' {1..255})""#,
    ]);
}

#[test]
fn a_conflict_at_an_odd_name_takes_one_line() {
    let scratch = diverged([":", r"echo host >$'a\n\e[0m\xff'", r"echo fork >$'a\n\e[0m\xff'"]);
    let result = scratch.json(&["merge", "a"]);
    assert_fields(&result, json!({"status": "failed", "conflicts": ["a\n\x1b[0m\u{fffd}"]}));
    let text = (&result["text"]).text();
    assert!(text.lines().count() == 3 && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_large_file_merges_whole_if_only_one_side_has_changed_what_it_holds() {
    assert_both_apply([
        "truncate -s 33M changed gone; echo gone >>gone; lines grown",
        "truncate -s 34M grown",
        "echo more >>changed; rm gone; truncate -s 35M new; chmod +x grown",
    ]);
}

#[test]
fn a_large_file_that_both_have_changed_conflicts() {
    let scratch = diverged(["seq 4400000 >large", "edit large 1 host", "echo fork >>large"]);
    scratch.assert_conflicts("a", "default", &[("large", "32 MiB")]);
}

#[test]
fn the_other_names_of_a_hard_linked_file_stay_as_they_are() {
    let scratch = diverged([
        "lines one script; ln one two; ln one ../outside/three; ln script ../outside/script",
        ":",
        "edit one 1 first; edit two 1 second; chmod +x script",
    ]);
    let (before, merged) = (scratch.tree("default"), scratch.merge("a", "default"));
    assert_eq!(scratch.tree("default"), scratch.tree("a"));
    assert_eq!(scratch.shell("head -1 ../outside/three; stat -c %a ../outside/script"), "one 1\n644\n");
    scratch.undo_merge("default", &merged);
    assert_eq!(scratch.tree("default"), before);
}

#[test]
fn a_file_that_cannot_be_read_refuses_the_merge() {
    let scratch = diverged([":", ":", "lines fine closed; chmod 0 closed"]);
    assert_contains(&scratch.run(&["merge", "a"]).stderr, "closed: it is unreadable");
    assert_eq!(scratch.shell("ls"), "held\n");
    scratch.assert_unmerged("a");
}
