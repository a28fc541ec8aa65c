//! Random layers, unpacked and packed, against a model that applies them to one map of files.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stockade_disk::stack::{is_whiteout, lstat};
use stockade_disk::{Stack, kind};
use stockade_sandbox::chores::Chore;

use super::attributes::Attributes;
use super::tar::{Entry, Kind, Writer};
use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Debug, Clone, PartialEq, Eq)]
enum Node {
    /// Its mode.
    Folder(u32),
    /// Its size.
    File(u64),
    Link(PathBuf),
}

type Files = BTreeMap<PathBuf, Node>;

/// Each node, with the number of the layer that last wrote it or something in it.
#[derive(Default)]
struct Model(BTreeMap<PathBuf, (Node, usize)>);

impl Model {
    fn resolve(&self, mut real: PathBuf, path: &Path, links: &mut u32) -> Option<PathBuf> {
        for name in path {
            match (name.to_str()?, self.0.get(&real.join(name))) {
                ("/", _) => real.clear(),
                ("..", _) => drop(real.pop()),
                (_, Some((Node::Link(target), _))) => {
                    *links = links.checked_sub(1)?;
                    real = self.resolve(real, target, links)?;
                }
                _ => real.push(name),
            }
        }
        Some(real)
    }

    /// False, with nothing changed, for an entry that no sound layer has.
    fn apply(&mut self, Entry { path, kind, attributes }: &Entry, layer: usize) -> bool {
        let resolve =
            |path: &Path| Some(self.resolve("".into(), path.parent()?, &mut 40)?.join(path.file_name()?));
        let Some(path) = resolve(path) else { return false };
        let (parent, name) = (path.parent().unwrap(), path.file_name().unwrap().to_str().unwrap());
        let is_folder = |path: &Path| self.0.get(path).map(|(node, _)| matches!(node, Node::Folder(_)));
        if parent.ancestors().any(|above| is_folder(above) == Some(false)) {
            return false;
        }
        let node = match (name.strip_prefix(WHITEOUT), kind) {
            (Some(_), _) if name != OPAQUE && parent != "" && is_folder(parent).is_none() => return true,
            (Some(deleted), _) => {
                let top = if name == OPAQUE { parent.into() } else { parent.join(deleted) };
                self.0.retain(|path, (_, its)| *its == layer || !path.starts_with(&top) || path == parent);
                None
            }
            (_, Kind::File { size }) => Some(Node::File(*size)),
            (_, Kind::Symlink(target)) => Some(Node::Link(target.clone())),
            (_, Kind::HardLink(target)) => {
                let target =
                    resolve(target).filter(|it| is_folder(it) == Some(false) && !it.starts_with(&path));
                let Some(target) = target else { return false };
                target.ancestors().for_each(|above| self.touch(above, layer));
                Some(self.0[&target].0.clone())
            }
            _ => Some(Node::Folder(attributes.mode)),
        };
        parent.ancestors().for_each(|above| self.touch(above, layer));
        if let Some(node) = node {
            self.0.retain(|its, _| matches!(node, Node::Folder(_)) || !its.starts_with(&path));
            self.0.insert(path, (node, layer));
        }
        true
    }

    fn touch(&mut self, path: &Path, layer: usize) {
        if path != "" {
            self.0.entry(path.into()).or_insert((Node::Folder(0o755), layer)).1 = layer;
        }
    }

    fn files(&self) -> Files {
        self.0.iter().map(|(path, (node, _))| (path.clone(), node.clone())).collect()
    }
}

fn random_entry(random: &mut fastrand::Rng) -> Entry {
    let mut path_of = |names: &[&str]| {
        PathBuf::from_iter((0..random.usize(1..4)).map(|_| names[random.usize(..names.len())]))
    };
    let (mut path, other, target) = (path_of(&NAMES), path_of(&NAMES), path_of(&["a", "b", "c", "..", "/"]));
    let kind = match random.u8(..12) {
        0..3 => Kind::Folder,
        3 | 4 => Kind::Symlink(target),
        5 | 6 => Kind::HardLink(other),
        _ => Kind::File { size: random.u64(..1000) },
    };
    match (&kind, random.u8(..6)) {
        (Kind::File { .. }, 0) => path.set_file_name(OPAQUE),
        (Kind::File { .. }, 1 | 2) => path.set_file_name(format!("{WHITEOUT}{}", NAMES[random.usize(..3)])),
        _ => {}
    }
    Entry {
        path,
        kind,
        attributes: Attributes { mode: 0o700 | random.u32(..0o100), ..Attributes::default() },
    }
}

fn tar_of(entries: &[Entry]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    entries.iter().for_each(|entry| writer.begin(entry).unwrap());
    writer.finish().unwrap()
}

/// What an overlay would show.
fn shown(stack: &Stack) -> Files {
    let (mut files, mut pending) = (Files::new(), vec![(PathBuf::new(), stack.clone())]);
    while let Some((folder, layers)) = pending.pop() {
        for name in layers.names().unwrap().into_keys() {
            let Some(item) = layers.item(&name).unwrap() else {
                let is_needed =
                    |layer: &PathBuf| lstat(&layer.join(&name)).unwrap().is_some_and(|it| !is_whiteout(&it));
                assert!(layers.0.iter().any(is_needed), "a whiteout hides nothing: {name:?} in {layers:?}");
                continue;
            };
            let node = match kind(&item.stat) {
                kind if kind.is_dir() => Node::Folder(item.stat.st_mode & 0o7777),
                kind if kind.is_symlink() => Node::Link(fs::read_link(&item.path).unwrap()),
                _ => Node::File(item.stat.st_size as u64),
            };
            files.insert(folder.join(&name), node);
            pending.push((folder.join(name), item.folder));
        }
    }
    files
}

#[test]
fn stacked_layers_show_what_the_model_has_and_so_does_a_commit_of_them() {
    for seed in 0..300 {
        let (mut random, top) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let top = top.path().canonicalize().unwrap();
        let (mut model, mut stack) = (Model::default(), Stack::default());
        for layer in 0..4 {
            let entries = (0..random.usize(..14)).map(|_| random_entry(&mut random));
            let entries = Vec::from_iter(entries.filter(|entry| model.apply(entry, layer)));
            let into = top.join(layer.to_string());
            unpack(&tar_of(&entries), &into, stack.clone()).unwrap();
            stack.0.insert(0, into);
            assert_eq!(shown(&stack), model.files(), "seed {seed}, layer {layer}: {entries:#?}");
        }

        let mut base = Stack(stack.0.split_off(2));
        let blob = top.join("blob");
        let pack =
            Pack { changes: stack, base: base.clone(), graft: None, secrets: vec![], into: blob.clone() };
        let (diff_id, into, stop_file) = (pack.run().unwrap().diff_id, top.join("commit"), top.join("stop"));
        let (below, size_below) = (base.clone(), Size::default());
        base.0.insert(0, into.clone());
        Unpack { blob, diff_id, into, below, size_below, has_real_users: false, stop_file }.run().unwrap();
        assert_eq!(shown(&base), model.files(), "seed {seed}");
    }
}

#[test]
fn a_hard_link_to_a_lower_file_leaves_that_layer_as_it_was() {
    let top = tempfile::tempdir().unwrap();
    let [lower, upper] = ["lower", "upper"].map(|name| top.path().canonicalize().unwrap().join(name));
    let attributes = Attributes { mode: 0o640, owner: [7, 70_000], ..Attributes::default() };
    let entry = |path: &str, kind| Entry { path: path.into(), kind, attributes: attributes.clone() };
    let tar = tar_of(&[entry("a/file", Kind::File { size: 9 })]);
    unpack(&tar, &lower, Stack::default()).unwrap();
    let tar = tar_of(&[entry("link", Kind::HardLink("a/file".into()))]);
    unpack(&tar, &upper, Stack(vec![lower.clone()])).unwrap();

    let names = [lower.join("a/file"), upper.join("a/file")].map(|path| path.metadata().unwrap().nlink());
    assert_eq!(names, [1, 2]);
    assert_eq!(Attributes::at(&upper.join("link")).unwrap(), attributes);
}
