//! Makes forks: all that were asked for, or none.

use std::collections::HashSet;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use stockade_api::{ErrorCode, Refusal};
use stockade_blobs::Hash;
use stockade_disk as disk;
use stockade_journal::fork::{LayeredFolders, home_changes, manifest_of};
use stockade_journal::{
    DEFAULT_SESSION, Fork, Layer, SESSIONS, Session, SessionImage, SessionName, Terms, command_for,
    lent_secrets, remotes, unusable,
};
use stockade_policy::Narrowing;

use crate::layers::{Attributes, Copied, LayerStore, Manifest, OnProgress, Source, about, random};
use crate::line::{self, Point};
use crate::removal::sweep;
use crate::roots::{RootsHold, fork_root};

const MAX_NAMES: usize = 10_000;
const MAX_DEPTH: usize = 1000;

/// The session that is forked.
pub struct Parent<'a> {
    pub session: &'a Session,
    /// The workspace's repository, if that lies outside it.
    pub repository: Option<&'a Path>,
    /// What its policy hides.
    pub hidden: Vec<PathBuf>,
    /// Does the chores, if it has an image.
    pub program: &'a Path,
    /// What each fork is held to besides its parent's terms, and its time to live.
    pub further: (&'a Narrowing, Option<u64>),
}

#[derive(Debug, Default)]
pub struct Created {
    pub copied: Copied,
    /// They kept changing while they were copied.
    pub restless: Vec<PathBuf>,
    /// The forks have only empty stand-ins for these.
    pub unreadable: Vec<PathBuf>,
}

/// Quick, and so worth calling before anything else.
pub fn check_names(session: &Session, names: &[SessionName]) -> Result<(), Refusal> {
    if !(1..=MAX_NAMES).contains(&names.len()) {
        return Err(Refusal::invalid(format!("No fork was made. Give 1 to {MAX_NAMES} names.")));
    }
    let mut seen = HashSet::new();
    for name in names.iter().map(SessionName::as_str) {
        let is_taken = || match session.sibling(name) {
            Err(refusal) if refusal.code == ErrorCode::NotFound => Ok(false),
            other => other.map(|other| other.is_used()),
        };
        let (code, problem) = if !seen.insert(name) {
            (ErrorCode::InvalidArgument, "is given twice".into())
        } else if name.contains("..") || name.ends_with('.') || name.ends_with(".lock") {
            (
                ErrorCode::InvalidArgument,
                "cannot be part of a branch's name. Leave out `..`, and `.` or `.lock` at its end".into(),
            )
        } else if name == DEFAULT_SESSION || name == session.name() {
            (
                ErrorCode::Conflict,
                "is the session that commands use unless another is named, or this one. Choose another name"
                    .into(),
            )
        } else if is_taken()? {
            (
                ErrorCode::Conflict,
                format!(
                    "is a session already. Work there with `--session {name}`, choose another name, or run `{} drop {name}`",
                    command_for(&session.identity, DEFAULT_SESSION)
                ),
            )
        } else {
            continue;
        };
        return Err(Refusal::new(code, format!("No fork was made: {name} {problem}.")));
    }
    Ok(())
}

/// `may_finish` is asked once all is copied.
pub fn create(
    store: &LayerStore,
    parent: &Parent<'_>,
    names: &[SessionName],
    on_progress: OnProgress<'_>,
    may_finish: impl FnOnce() -> bool,
) -> Result<Created, Refusal> {
    check_names(parent.session, names)?;
    let forebears = line::read(&parent.session.dir).map_err(unusable)?;
    if forebears.len() >= MAX_DEPTH {
        let message = format!(
            "No fork was made: forks go {MAX_DEPTH} deep at most. Merge this one, and fork its target."
        );
        return Err(Refusal::new(ErrorCode::TooLarge, message));
    }
    let (inherited, (narrowing, ttl_ms)) = (Terms::ensure(&parent.session.dir)?, parent.further);
    let mut copying = Copying {
        store,
        on_progress,
        created: Created::default(),
        manifests: Vec::new(),
        has_replaced: false,
    };
    let made = copying.copy(parent).and_then(|[folders, home]| {
        let (session, created) = (parent.session, &mut copying.created);
        let _hold = session.image.as_ref().map(|_| RootsHold::new(&session.root)).transpose()?;
        let fork_root =
            |image| fork_root(parent.program, (session.state_path(), image), names.len(), created);
        // Should a later step fail, `gc` removes these.
        let roots = session.image.as_ref().map(fork_root).transpose()?.unwrap_or_default();
        may_finish().then_some(()).ok_or(io::ErrorKind::Interrupted)?;
        let start = Point::of_folders(parent.session.fork.as_ref().map(|fork| fork.id), &folders);
        let fork = Fork::new(0, parent.session.name().into(), folders, home);
        let named = names.iter().map(|name| Ok((name, Some(inherited.of_fork(narrowing, ttl_ms)?))));
        let named = named.collect::<io::Result<Vec<_>>>()?;
        add_sessions(store, parent.session, &named, fork, &[vec![start], forebears].concat(), &roots)
    });
    if made.is_ok() {
        for (file, manifest) in &copying.manifests {
            parent.session.or_log("save what a fork has copied", manifest.save(file));
        }
    }
    if made.is_err() || copying.has_replaced {
        parent.session.or_log("remove unused layers", sweep(store, &parent.session.workspace_dir, true));
    }
    made.map(|()| copying.created).map_err(refuse)
}

fn refuse(error: io::Error) -> Refusal {
    let (code, problem) = match error.kind() {
        io::ErrorKind::Interrupted => (ErrorCode::Internal, "it was canceled".into()),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => (
            ErrorCode::StateUnavailable,
            format!(
                "the disk that holds Stockade's state is full ({error}). The first fork needs room for a copy of the \
                 workspace. Free some space, drop forks and run `stockade gc`, or set STOCKADE_STATE_DIR"
            ),
        ),
        _ => (ErrorCode::FileSystem, error.to_string()),
    };
    Refusal::new(code, format!("No fork was made: {problem}."))
}

/// The parent's folders, while they are copied one after another.
struct Copying<'a> {
    store: &'a LayerStore,
    on_progress: OnProgress<'a>,
    created: Created,
    /// Each with its file.
    manifests: Vec<(PathBuf, Manifest)>,
    /// Some layers have been made one.
    has_replaced: bool,
}

impl Copying<'_> {
    /// Returns the new forks' folders, and what they have of the home.
    fn copy(
        &mut self,
        Parent { session, repository, hidden, .. }: &Parent<'_>,
    ) -> io::Result<[LayeredFolders; 2]> {
        let mut folders = session.fork.as_ref().map_or_else(
            || {
                [&*session.workspace]
                    .into_iter()
                    .chain(*repository)
                    .map(|path| (path.into(), Vec::new()))
                    .collect()
            },
            |fork| fork.folders.clone(),
        );
        for (index, (path, layers)) in folders.iter_mut().enumerate() {
            // A repository can hold its worktrees. An upper layer is in the state folder already, and a stand-in among a
            // fork's changes would be merged.
            let all = hidden
                .iter()
                .chain((index > 0).then_some(&session.workspace))
                .filter(|_| session.fork.is_none());
            let hidden = all.filter_map(|whole| Some(whole.strip_prefix(&path).ok()?.to_owned())).collect();
            let upper = session.fork.as_ref().map(|_| session.dir.path().join(Fork::upper(index)));
            let source = Source { folder: upper.as_ref().unwrap_or(path), is_upper: upper.is_some(), hidden };
            let of_host = || {
                self.store
                    .dir()
                    .path()
                    .join(format!("{:.16}", Hash::of(path.as_os_str().as_encoded_bytes()).to_string()))
            };
            let manifest = manifest_of(&upper.clone().unwrap_or_else(of_host));
            *layers = self.capture(&source, manifest, std::mem::take(layers), Some(path))?;
        }
        if let Some(path) = self.created.unreadable.first().filter(|_| session.fork.is_some()) {
            let cause = "this user cannot read it, and a merge would take it for emptied. Give it back its mode, or remove it";
            return about(path, Err(io::Error::other(cause)));
        }
        let mut home = Vec::new();
        for own in home_changes(session)? {
            let inherited = session.fork.iter().flat_map(|fork| &fork.home).find(|(known, _)| *known == own);
            let (folder, mut layers) = (
                session.dir.path().join(&own),
                inherited.map(|(_, layers)| layers.clone()).unwrap_or_default(),
            );
            if folder.read_dir().is_ok_and(|mut all| all.next().is_some()) {
                let source = Source { folder: &folder, is_upper: true, hidden: Default::default() };
                layers = self.capture(&source, manifest_of(&folder), layers, None)?;
            }
            home.extend((!layers.is_empty()).then_some((own, layers)));
        }
        Ok([folders, home])
    }

    /// `shown_at` is where commands find the folder, unless it is part of the home.
    fn capture(
        &mut self,
        source: &Source<'_>,
        file: PathBuf,
        below: Vec<Layer>,
        shown_at: Option<&Path>,
    ) -> io::Result<Vec<Layer>> {
        let is_whole = |known: &Manifest| self.store.has_all(&known.layers);
        let manifest = Manifest::load(&file)?.filter(is_whole).unwrap_or_else(|| Manifest::on(below));
        let (before, so_far) = (manifest.layers.clone(), self.created.copied);
        let add =
            |more: Copied| Copied { files: so_far.files + more.files, bytes: so_far.bytes + more.bytes };
        let captured = self.store.capture(source, manifest, &|more| (self.on_progress)(add(more)))?;
        self.created.copied = add(captured.copied);
        let shown = |path: PathBuf| shown_at.unwrap_or(Path::new("~")).join(path);
        self.created.restless.extend(captured.restless.into_iter().map(shown));
        self.created.unreadable.extend(captured.unreadable.into_iter().map(shown));
        let layers = captured.manifest.layers.clone();
        self.has_replaced |= !layers.ends_with(&before);
        self.manifests.extend(captured.is_new.then_some((file, captured.manifest)));
        Ok(layers)
    }
}

/// Each is made whole under another name, so that no call ever finds a part of one. If they have images, `roots` has
/// one for each.
pub(crate) fn add_sessions(
    store: &LayerStore,
    parent: &Session,
    named: &[(&SessionName, Option<Terms>)],
    mut fork: Fork,
    line: &[Point],
    roots: &[SessionImage],
) -> io::Result<()> {
    let sessions = parent.workspace_dir.open(SESSIONS)?;
    let mut drafts = Vec::new();
    for (number, (_, terms)) in named.iter().enumerate() {
        let (draft, dir) = store.open_draft()?;
        for (index, (_, layers)) in fork.folders.iter().enumerate() {
            let upper = draft.path.join(Fork::upper(index));
            DirBuilder::new().recursive(true).mode(0o700).create(&upper)?;
            // The top of an overlay shows the upper layer's mode and times.
            let top = store.stack(layers).find(Path::new(""))?.ok_or(io::ErrorKind::NotFound)?;
            Attributes::of(&top.stat).give_folder(&upper, &top.path)?;
        }
        fork.id = random()?;
        Session::describe(&dir, &parent.identity)?;
        remotes::pass_on(parent, &dir)?;
        line::write(&dir, line)?;
        terms.iter().try_for_each(|terms| terms.write(&dir, false))?;
        fork.write(&dir)?;
        if let Some(image) = roots.get(number) {
            image.write(&dir)?;
            lent_secrets::pass_on(parent, &dir)?;
        }
        drafts.push(draft);
    }
    store.dir().sync()?;
    let places = named.iter().map(|(name, _)| sessions.path().join(name.as_str()));
    let mut placed = Vec::new();
    let done = drafts.iter().zip(places).try_for_each(|(draft, place)| {
        // Merely naming a session makes its folder.
        disk::stack::lstat(&place)?.map(|_| store.discard(&place)).transpose()?;
        fs::rename(&draft.path, &place).map(|()| placed.push(place))
    });
    done.and_then(|()| sessions.sync())
        .inspect_err(|_| placed.iter().for_each(|place| drop(store.discard(place))))
}
