//! The cache against a fresh drawing, under random changes on the host.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use stockade_journal::trust;
use stockade_policy::{Config, Refusal};
use stockade_sandbox::{Access, Layout};

use super::watcher::Watcher;
use super::{Answer, Cache, Query};
use crate::config::{load_config, read_config_file};
use crate::inputs::{Inputs, Sources, Workspace};
use crate::layout::draw;
use crate::policy::FilePolicy;

/// What a view can depend on, and the folders on the way there.
const PATHS: &[&str] = &[
    "home/.aws",
    "home/.cache",
    "home/.cargo",
    "home/.cargo/credentials",
    "home/.config",
    "home/.config/gh",
    "home/.config/stockade",
    "home/.config/stockade/config.toml",
    "home/.gitconfig",
    "home/.npmrc",
    "other",
    "other/file",
    "work/.git",
    "work/.git/config",
    "work/.git/hooks",
    "work/.git/hooks/pre-commit",
    "work/.git/modules/a",
    "work/.git/modules/a/config",
    "work/data",
    "work/data/keys",
    "work/hooks",
    "work/included",
    "work/stockade.toml",
];
const POLICIES: &[&str] = &[
    "",
    "mode = 'read-only'",
    "reads = 'strict'",
    "deny = ['read:data/keys']",
    "deny = ['write:data', 'read:../other/file']",
    "allow = ['read:~/.aws', 'write:../other']",
];
const OTHER_TEXTS: &[&str] =
    &["", "_auth=x", "[core]\nhooksPath = hooks", "[include]\npath = ../included", "gitdir: ../other"];

struct Fixture {
    top: PathBuf,
    query: Query,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let top = folder.path().canonicalize().unwrap();
        for name in ["home/.config/stockade", "work/.git/hooks", "work/data", "other"] {
            fs::create_dir_all(top.join(name)).unwrap();
        }
        let sources = Sources {
            user_folder: Some(top.join("home/.config/stockade")),
            workspace_file: Some(top.join("work/stockade.toml")),
            ..Sources::default()
        };
        let inputs = Inputs {
            fork: None,
            pinned: None,
            session: "default".into(),
            workspace: Workspace::live(top.join("work")),
            home: Some(top.join("home")),
            state: top.join("state"),
            default_state: None,
            sources,
            variables: Default::default(),
        };
        Self { top, query: Query { inputs, policy: None }, _folder: folder }
    }

    /// Many of these fail, which changes nothing or only a part. Returns what was tried.
    fn change(&self, random: &mut Rng) -> String {
        let mut pick = || self.top.join(random.choice(PATHS).unwrap());
        let (path, other, draft) = (pick(), pick(), self.top.join("draft"));
        let is_policy = path.extension().is_some_and(|extension| extension == "toml");
        let text = *random.choice(if is_policy { POLICIES } else { OTHER_TEXTS }).unwrap();
        let kind = random.u8(..12);
        let _ = match kind {
            0 | 1 => fs::write(&path, text),
            2 => fs::write(&draft, text).and_then(|()| fs::rename(&draft, &path)),
            3 | 4 => fs::create_dir_all(&path),
            5 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
            6 => fs::rename(&other, &path),
            7 => symlink(&other, &path),
            // Through another name, which tells the file's folder nothing.
            8 => fs::hard_link(&path, &draft).and_then(|()| {
                let written = if draft.is_symlink() { Ok(()) } else { fs::write(&draft, text) };
                fs::remove_file(&draft).and(written)
            }),
            9 => fs::set_permissions(&path, fs::Permissions::from_mode(0o700 | random.u32(..0o100))),
            10 => fs::write(
                self.top.join("home/.config/stockade/config.toml"),
                random.choice(POLICIES).unwrap(),
            ),
            _ => {
                let file = read_config_file(&self.top.join("work/stockade.toml")).ok().flatten();
                let digest = file.filter(|_| random.bool()).map(|file| file.digest);
                trust::set_trusted(&self.query.inputs.open_session().unwrap(), digest.as_deref()).unwrap();
                Ok(())
            }
        };
        format!("change {kind} to {path:?}, with {other:?} or {text:?}")
    }

    fn afresh(&self) -> Result<(Config, Layout), Refusal> {
        let inputs = &self.query.inputs;
        let config =
            load_config(&inputs.sources, |digest| trust::is_trusted(&inputs.open_session()?, digest))?;
        let layout = draw(inputs, &FilePolicy::first_choice(&config).unwrap())?;
        Ok((config, layout))
    }

    /// The files that a sandbox's mounts would be made from. Each is kept open, so that its number is not used again.
    fn mounted_files(&self, layout: &Layout) -> (Vec<(u64, u32)>, Vec<fs::File>) {
        let mounted = layout
            .rules
            .iter()
            .filter(|(path, access)| path.starts_with(&self.top) && !matches!(access, Access::Private(_)));
        let open = |(path, _): (&PathBuf, _)| {
            let flags = rustix::fs::OFlags::PATH | rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::CLOEXEC;
            let file = fs::File::from(rustix::fs::open(path, flags, 0.into()).ok()?);
            file.metadata().ok().map(|metadata| ((metadata.ino(), metadata.mode()), file))
        };
        mounted.filter_map(open).unzip()
    }
}

#[test]
fn a_cached_view_is_the_one_that_would_be_drawn_afresh() {
    let (mut kept, mut redrawn) = (0, 0);
    for seed in 0..12 {
        let (fixture, mut random) = (Fixture::new(), Rng::with_seed(seed));
        let cache = Cache::with(Watcher::new(seed % 4 != 3));
        let mut earlier: Option<(Answer, _)> = None;
        for step in 0..80 {
            let changes: Vec<String> = (0..random.u8(..3)).map(|_| fixture.change(&mut random)).collect();
            let context = format!("seed {seed}, step {step}, after {changes:#?}");
            // A fresh drawing may create what a permission names, which the cache leaves to its caller.
            let (first, fresh) = (cache.answer(&fixture.query), fixture.afresh());
            let Ok((config, layout)) = fresh else {
                assert!(first.is_none(), "{context}: {fresh:?}");
                continue;
            };
            let answer = first.or_else(|| cache.answer(&fixture.query)).expect(&context);
            assert_eq!(answer.view.layout.as_ref(), Some(&layout), "{context}");
            assert_eq!(answer.view.settings.config(&fixture.query.inputs.sources), Ok(config), "{context}");

            let files = fixture.mounted_files(&layout);
            if let Some((before, (files_before, _))) = &earlier {
                if before.stamp == answer.stamp {
                    assert_eq!(
                        (&before.view.layout, files_before),
                        (&answer.view.layout, &files.0),
                        "{context}"
                    );
                }
                *if Arc::ptr_eq(&before.view, &answer.view) { &mut kept } else { &mut redrawn } += 1;
            }
            earlier = Some((answer, files));
        }
    }
    assert!(kept > 100 && redrawn > 100, "{kept} views were kept and {redrawn} drawn again");
}

#[test]
fn ordinary_work_in_the_workspace_keeps_the_view_and_its_stamp() {
    let (fixture, cache) = (Fixture::new(), Cache::default());
    let write = |name: &str| fs::write(fixture.top.join(Path::new(name)), "text").unwrap();
    // Another test's mount is news to every cache.
    let is_kept = |_| {
        let before = cache.answer(&fixture.query).unwrap();
        ["work/notes", "work/data/rows", "work/.git/index"].into_iter().for_each(write);
        let after = cache.answer(&fixture.query).unwrap();
        before.stamp == after.stamp && Arc::ptr_eq(&before.view, &after.view)
    };
    assert!((0..5).any(is_kept));
}
