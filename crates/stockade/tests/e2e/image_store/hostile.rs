//! Images that try to write elsewhere, or to take too much. They aim only at the test's own files.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::built::{Built, header, lone_header, tar};
use super::*;
use crate::support::{Text, assert_refused};

#[test]
fn no_name_and_no_link_leads_out_of_the_layer() {
    let scratch = Scratch::new();
    let state = scratch.path("outside/state");
    let scratch = scratch.with_state(state);
    scratch.write("outside/victim/file", "kept");
    let victim = scratch.path("outside/victim").display().to_string();
    // From a draft's layer, and from a stored one.
    let [up, further] = [6, 7].map(|steps| "../".repeat(steps) + "victim");
    let facts = || {
        let found =
            ["outside/victim", "outside/victim/file"].map(|path| scratch.path(path).metadata().unwrap());
        found.map(|found| (found.mode(), found.nlink(), found.ctime(), found.ctime_nsec()))
    };
    let before = facts();
    for (number, target) in [&victim, &up, &further].into_iter().enumerate() {
        let links = [&*format!("folder -> {target}"), &format!("file -> {target}/file")];
        let attacks: [&[&str]; 5] = [
            &[&format!("{target}/file=written"), &format!("{target}/")],
            &["folder/file=written", "folder/new=written", "folder/./"],
            &["file=written", "folder/"],
            &["folder/.wh.file=", "folder/.wh..wh..opq="],
            &["twin => file", "twin=written"],
        ];
        for attack in attacks {
            for layers in [&[&links[..], attack][..], &[&[&links, attack].concat()]] {
                pull(&scratch, &Built::of(layers).layout(&scratch, &number.to_string()));
            }
        }
        for source in ["folder/file".into(), format!("{target}/file")] {
            let reference = Built::of(&[&links, &[&format!("twin => {source}")]]).layout(&scratch, "hard");
            assert_refused(&image(&scratch, &["pull", &reference]), "invalid_image", "no file of the image");
        }
    }
    assert_eq!((facts(), &*scratch.read("outside/victim/file")), (before, "kept"));

    let reference =
        Built::of(&[&[&format!("folder -> {victim}")], &["folder/file=inside"]]).layout(&scratch, "last");
    assert_eq!(content(&root(&scratch, &reference), &format!("{}/file", &victim[1..])).unwrap(), "inside");
}

#[test]
fn a_layer_can_make_no_device_and_set_no_mark_of_the_overlay_or_of_ours() {
    let scratch = Scratch::new();
    let mut layer = tar::Builder::new(Vec::new());
    let marks = ["user.overlay.opaque", "trusted.overlay.opaque", "user.stockade.mount-point", "user.own"];
    let keys = marks.map(|mark| format!("SCHILY.xattr.{mark}"));
    layer.append_pax_extensions(keys.iter().map(|key| (&**key, &b"y"[..]))).unwrap();
    layer.append_data(&mut header(b'5', 0), "folder", &[][..]).unwrap();
    layer.append_data(&mut header(b'3', 0), "folder/null", &[][..]).unwrap();
    layer.append_link(&mut header(b'1', 0), "folder/twin", "folder/null").unwrap();
    let built = Built::of_tars(vec![tar(&["folder/kept=1"]), layer.into_inner().unwrap()]);

    let folder = root(&scratch, &built.layout(&scratch, "one")).folder("folder".as_ref()).unwrap();
    assert_eq!(Vec::from_iter(folder.names().unwrap().into_keys()), [PathBuf::from("kept")]);
    let is_set = |mark| rustix::fs::getxattr(&folder.0[0], mark, &mut [0; 8]).is_ok();
    assert_eq!(marks.map(is_set), [false, false, false, true]);
}

#[test]
fn what_is_past_a_limit_or_makes_no_sense_is_refused_with_its_cause() {
    let scratch = Scratch::new();
    let only_header = |kind, size| Built::of_tars(vec![lone_header(kind, size)]);
    let with = |key: &str, value| {
        let mut built = Built::of(&[&[]]);
        built.config[key] = value;
        built
    };
    // A frame that asks for a window of 1 GiB.
    let zstd = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3, 1, 0, 0];
    let cases = [
        (Built::of(&[&[][..]; 129]), "too_large", "129 layers, more than 128"),
        (Built::of(&[]), "unsupported", "no layers"),
        (only_header(b'0', 65 << 30), "too_large", "over 64.0 GiB"),
        (only_header(b'x', 2 << 20), "too_large", "extension header"),
        (only_header(b'S', 0), "unsupported", "sparse"),
        (only_header(b'0', 9), "invalid_image", "cut short"),
        (Built { layers: vec![zstd], ..Built::of(&[&[]]) }, "too_large", "zstd window is over 128.0 MiB"),
        (Built::of(&[&[&"a/".repeat(257)]]), "too_large", "more than 256 deep"),
        (
            Built::of(&[&[&format!("l -> {}", "a/".repeat(256)), "l/b/c=1"]]),
            "too_large",
            "more than 256 deep",
        ),
        (Built::of(&[&[&"long-name/".repeat(250).replace('-', "-----")]]), "too_large", "over 3072 bytes"),
        (Built::of(&[&[&"a".repeat(256)]]), "too_large", "name of over 255 bytes"),
        (
            Built::of(&[&["a -> b", "b -> a"], &["a/\u{1b}[2J/c=1"]]),
            "invalid_image",
            "layer 2 of 2: the links in",
        ),
        (Built::of(&[&["a=1", "a/b=1"]]), "invalid_image", "which is no folder"),
        (Built::of(&[&["a/.wh...="]]), "invalid_image", "names nothing"),
        (Built::of(&[&[".. -> a"]]), "invalid_image", "root is no folder"),
        (Built::of_tars(vec![vec![b'x'; 2000]]), "invalid_image", "no tar archive"),
        (with("architecture", json!("\u{1b}mips")), "unsupported", "mips, and this machine is linux/"),
        (with("rootfs", json!({"diff_ids": []})), "invalid_image", "1 layers, and its configuration 0"),
        (with("rootfs", json!({"diff_ids": ["sha256:../a"]})), "invalid_image", "64 lower-case hex digits"),
        (with("author", json!("a".repeat(4 << 20))), "too_large", "configuration is over 4.0 MiB"),
        (with("config", json!({"Env": ["A=".repeat(70_000)]})), "too_large", "environment is over 128.0 KiB"),
    ];
    for (built, code, cause) in cases {
        let refusal = image(&scratch, &["pull", &built.layout(&scratch, "one")]);
        assert_refused(&refusal, code, cause);
        assert!(!(&refusal["error"]["message"]).text().contains('\u{1b}'));
        assert_no_image(&scratch);
    }
}

#[test]
fn the_deepest_path_is_unpacked_and_removed() {
    let scratch = Scratch::new();
    let path = "eleven-long/".repeat(255) + "twelve-bytes";
    let reference =
        Built::of(&[&[&format!("{path}=1")], &[&format!("twin => {path}")]]).layout(&scratch, "one");
    assert_eq!(content(&root(&scratch, &reference), &path).unwrap(), "1");
    image(&scratch, &["rm", &reference]);
    assert_no_image(&scratch);
}
