//! Getting and keeping OCI images, with tiny ones that are made here. `tests/images` has the real tools.

pub mod built;
mod commit;
mod files;
mod hostile;
pub mod mock_registry;
mod registry;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use stockade_disk::Stack;
use stockade_image::Images;
use stockade_journal::{BaseImage, Dir};
use stockade_sandbox::Users;

use crate::support::{Scratch, binary};

fn result(mut command: Command) -> Value {
    let output = command.output().unwrap();
    let result: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(output.status.success(), result["status"] != "refused", "{output:?}");
    result
}

fn image_command(scratch: &Scratch, arguments: &[&str]) -> Command {
    scratch.stockade(&[&["--json", "image"], arguments].concat())
}

fn image(scratch: &Scratch, arguments: &[&str]) -> Value {
    result(image_command(scratch, arguments))
}

#[track_caller]
fn pull(scratch: &Scratch, reference: &str) -> Value {
    let pulled = image(scratch, &["pull", reference]);
    assert!(pulled["id"].is_string(), "{pulled}");
    pulled
}

fn images(scratch: &Scratch) -> Images {
    Images::open(&Dir::root(scratch.state(), &[]).unwrap(), &binary()).unwrap()
}

/// What a new session would get.
#[track_caller]
fn provide(scratch: &Scratch, reference: &str, users: Users) -> BaseImage {
    images(scratch).provide(&reference.parse().unwrap(), users, &[], &|_| true).unwrap().0
}

fn root(scratch: &Scratch, reference: &str) -> Stack {
    let image = provide(scratch, reference, Users::available());
    Stack(image.layers.iter().map(|layer| scratch.state().join(layer)).collect())
}

fn content(root: &Stack, path: &str) -> Option<String> {
    root.find(path.as_ref()).unwrap().map(|item| fs::read_to_string(item.path).unwrap())
}

/// What lies in one of the store's folders.
fn stored(scratch: &Scratch, folder: &str) -> Vec<PathBuf> {
    let folder =
        if folder == "layers" { format!("layers/v1/{}", Users::available().name()) } else { folder.into() };
    let entries = fs::read_dir(scratch.state().join("images").join(folder)).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[track_caller]
fn assert_no_image(scratch: &Scratch) {
    assert_eq!(image(scratch, &["ls"]), json!({"images": []}));
    for folder in ["names", "manifests", "layers", "drafts"] {
        assert_eq!(stored(scratch, folder), [""; 0].map(PathBuf::from), "{folder}");
    }
}
