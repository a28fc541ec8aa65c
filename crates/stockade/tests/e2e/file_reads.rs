//! `read_file` and `search_files`.

use std::fs::File;
use std::io::Cursor;

use base64::Engine;
use image::{ImageFormat, RgbImage};
use serde_json::json;

use crate::support::*;

#[test]
fn pages_join_exactly_and_the_hash_is_the_files() {
    let scratch = Scratch::new();
    let text: String = (1..=3000).map(|line| format!("line {line} 🦀\r\n")).collect();
    scratch.write("workspace/f", &text);
    let mut joined = String::new();
    loop {
        let page = scratch.call("read_file", json!({"path": "f", "offset": joined.lines().count() + 1}));
        assert!((&page["content"]).text().len() <= 8192);
        joined += &(&page["content"]).text();
        if page["has_more"] == false {
            break;
        }
    }
    assert_eq!(joined, text);
    let page = scratch.call("read_file", json!({"path": "f", "offset": "7", "limit": 1}));
    assert_fields(&page, json!({"content": "line 7 🦀\r\n", "hash": scratch.shell("sha256sum f")[..64]}));
    assert_contains(&page["text"], "lines 7-7 of 3000");
    assert_contains(&scratch.call("read_file", json!({"path": "f", "offset": 9999}))["text"], "past the end");
}

#[test]
fn an_endless_line_is_cut_and_what_is_no_text_is_refused_at_once() {
    let scratch = Scratch::new();
    scratch.write("workspace/huge", "x".repeat(100_000));
    File::options().write(true).open(scratch.path("workspace/huge")).unwrap().set_len(1 << 40).unwrap();
    let page = scratch.call("read_file", json!({"path": "huge"}));
    assert_fields(&page, json!({"content": "x".repeat(8192) + "…", "hash": null}));
    scratch.gate("fifo");
    scratch.write("workspace/binary", b"\x7fELF\0\0");
    for (path, code, cause) in [
        ("fifo", "invalid_argument", "not a regular file"),
        ("binary", "invalid_argument", "binary data"),
        (".", "invalid_argument", "is a folder"),
        ("missing", "not_found", "does not exist"),
        ("/dev/zero", "not_permitted", "command's own"),
    ] {
        assert_refused(&scratch.call("read_file", json!({"path": path})), code, cause);
    }
}

#[test]
fn images_come_as_images_at_a_size_for_a_model() {
    let scratch = Scratch::new();
    let mut server = Server::start_with(&scratch, &["mcp"]);
    let mut read = |format, width, height| {
        let mut bytes = Vec::new();
        RgbImage::new(width, height).write_to(&mut Cursor::new(&mut bytes), format).unwrap();
        scratch.write("workspace/picture", bytes);
        let reply =
            server.request("tools/call", json!({"name": "read_file", "arguments": {"path": "picture"}}));
        let block = &reply["result"]["content"][1];
        let bytes = base64::engine::general_purpose::STANDARD.decode((&block["data"]).text()).unwrap();
        assert_fields(
            block,
            json!({"type": "image", "mimeType": image::guess_format(&bytes).unwrap().to_mime_type()}),
        );
        image::load_from_memory(&bytes).unwrap().into_rgb8().dimensions()
    };
    for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP] {
        assert_eq!(read(format, 8, 4), (8, 4));
    }
    assert_eq!(read(ImageFormat::Png, 3136, 100), (1568, 50));
    scratch
        .write("workspace/vast.gif", b"GIF89a\x70\x17\x70\x17\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
    assert_refused(&scratch.call("read_file", json!({"path": "vast.gif"})), "too_large", "25 megapixels");
}

#[test]
fn a_search_honours_ignore_files_and_names_its_caps() {
    let scratch = Scratch::new();
    for path in ["a.rs", "src/b.rs", "src/c.txt", "built/d.rs", ".git/e", ".github/f.yml"] {
        scratch.write(&format!("workspace/{path}"), "one\nneedle(1)\r\n");
    }
    scratch.write("workspace/.gitignore", "\u{feff}built/\r\nheld\r\n");
    let found = |arguments| (&scratch.call("search_files", arguments)["content"]).text();
    assert_eq!(found(json!({})), ".github/f.yml\n.gitignore\na.rs\nsrc/b.rs\nsrc/c.txt\n");
    assert_eq!(
        found(json!({"pattern": r"\(\d\)$", "glob": "*.rs"})),
        "a.rs:2:needle(1)\nsrc/b.rs:2:needle(1)\n"
    );
    assert_eq!(
        found(json!({"pattern": "e(1", "literal": true, "path": "built"})),
        "built/d.rs:2:needle(1)\n"
    );
    assert_refused(&scratch.call("search_files", json!({"pattern": "e(1"})), "invalid_argument", "`literal`");
    let capped = scratch.call("search_files", json!({"pattern": "needle", "limit": 2}));
    assert_fields(&capped, json!({"has_more": true}));
    assert_contains(&capped["text"], "the limit of 2 was hit");
    assert_contains(&scratch.call("search_files", json!({"max_output_tokens": 5}))["text"], "budget was hit");
}
