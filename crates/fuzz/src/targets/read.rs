//! Reading a file page by page.

use stockade_files::{View, read};
use stockade_output::Masker;
use stockade_policy::Mode;

use crate::input::{numbers, seed, text};

pub fn check(input: &[u8]) {
    let ([budget, most], bytes) = numbers(input);
    // The first line keeps it from being taken for an image or for UTF-16.
    let bytes: Vec<u8> = b"\n".iter().chain(bytes).copied().filter(|&byte| byte != 0).collect();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("f"), &bytes).unwrap();
    let workspace = folder.path().into();
    let view = View {
        workspace,
        home: None,
        mode: Mode::ReadOnly,
        layout: None,
        unreadable: Vec::new(),
        mounted: Default::default(),
    };

    let lines: Vec<&[u8]> = bytes.split_inclusive(|&byte| byte == b'\n').collect();
    let mut done = 0;
    for _ in 0..20 {
        let reading =
            read(&view, "f".as_ref(), None, done as u64 + 1, most as u64 + 1, budget + 4, &Masker::default());
        let page = reading.unwrap().content.unwrap();
        let source = lines[done..done + page.lines as usize].concat();
        let shown = &page.text[..page.cut_at.unwrap_or(page.text.len())];
        assert!(page.lines > 0 && shown.len() <= budget + 4 && text(&source).starts_with(shown));
        if page.cut_at.is_none() {
            assert_eq!((shown, page.has_invalid_bytes), (&*text(&source), str::from_utf8(&source).is_err()));
        }
        assert!(!page.has_invalid_bytes || shown.contains('\u{fffd}'));
        done += page.lines as usize;
        assert_eq!((page.has_more, page.total_lines), (done < lines.len(), Some(lines.len() as u64)));
        if !page.has_more {
            break;
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![seed(&[8, 2], &["a\r\né😀😀😀😀\n\nb\nc\nlast".as_bytes()]), seed(&[40, 9], &[b"caf\xe9 x\nok\n"])]
}
