//! Completions and man pages.

use crate::support::*;

#[test]
fn bash_completes_verbs_and_flags() {
    let complete = |words: &str| {
        Scratch::new().shell(&format!(
            r#"source <("$STOCKADE" completions bash); COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _stockade stockade "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[*]}}""#
        ))
    };
    assert_eq!(complete("stockade ser"), "serve\n");
    assert_eq!(complete("stockade serve --li"), "--listen\n");
}

#[test]
fn there_is_a_man_page_for_each_command() {
    let scratch = Scratch::new();
    assert_contains(&scratch.run(&["man"]).stdout, ".TH stockade 1");
    assert!(scratch.run(&["man", "pages/man1"]).status.success());
    assert_contains(&scratch.read("workspace/pages/man1/stockade-serve.1"), r"\-\-listen");
    assert_contains(&scratch.read("workspace/pages/man1/stockade-store-put.1"), "Store a file");
}
