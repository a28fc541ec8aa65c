//! Which of the host's files a path means to a command, and what the command could do with it.
//!
//! Links are followed here, name by name, and the policy is asked about the result. The file is then opened
//! by a path in which the kernel accepts no link, so swapping one in meanwhile only makes that fail.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, FileType, OFlags, Stat};
use rustix::io::Errno;
use stockade_disk::{self as disk, Mounted, Stack};
use stockade_links::{Found, LastLink};
use stockade_policy::{ErrorCode, Mode, Refusal, expand};
use stockade_sandbox::{Access, Layout};

/// The kernel's own limit.
const MAX_PATH_BYTES: usize = 4095;

#[derive(Debug)]
pub struct View {
    pub workspace: PathBuf,
    pub home: Option<PathBuf>,
    pub mode: Mode,
    /// `None` confines nothing.
    pub layout: Option<Layout>,
    /// What `deny` hides, whether or not it exists yet.
    pub unreadable: Vec<PathBuf>,
    /// The way to a fork's files, and to an image's.
    pub mounted: Arc<Mounted>,
}

impl View {
    /// From the workspace where it lies in it, with nothing in it that could pass for another line.
    pub fn show(&self, path: &Path) -> String {
        let shown = path.strip_prefix(&self.workspace).unwrap_or(path).to_string_lossy();
        let escape = |character: char| {
            if character.is_control() { character.escape_debug().to_string() } else { character.into() }
        };
        if shown.is_empty() { ".".into() } else { shown.chars().map(escape).collect() }
    }

    /// The absolute path that `given` leads to. Its last name is left a link unless `follows`.
    pub(crate) fn resolve(&self, given: &Path, follows: bool) -> Result<PathBuf, Refusal> {
        let bytes = given.as_os_str().as_encoded_bytes();
        if bytes.is_empty() || bytes.len() > MAX_PATH_BYTES || bytes.contains(&0) {
            return Err(Refusal::invalid("A path must have 1 to 4095 bytes, and no NUL."));
        }
        let start = expand(given, &self.workspace, self.home.as_deref());
        let path = start
            .ok_or_else(|| Refusal::invalid("There is no home folder for `~` to mean. Give a full path."))?;
        let look = |path: &Path| match self.link_at(path) {
            Ok(target) => Found::Link(target),
            Err(Errno::NOENT) => Found::Nothing,
            // Any other fault is met again when the path is opened.
            Err(_) => Found::Other,
        };
        let followed =
            stockade_links::follow(&path, if follows { LastLink::Follow } else { LastLink::Keep }, look);
        followed.map(|followed| followed.path).ok_or_else(|| {
            Refusal::invalid(format!(
                "{} leads through a circle of links. Name the file itself.",
                self.show(given)
            ))
        })
    }

    /// `NOENT` means that nothing is at or below `path`.
    fn link_at(&self, path: &Path) -> rustix::io::Result<PathBuf> {
        // On the way to a mount point the sandbox has folders, whatever a command has left there.
        if self.layout.as_ref().is_some_and(|layout| layout.rules_below(path).next().is_some()) {
            return Err(Errno::INVAL);
        }
        let link = disk::open(&self.on_host(path).ok_or(Errno::NOENT)?, OFlags::PATH)?;
        // It says `NOENT` of a file that is no link, too.
        let target = rustix::fs::readlinkat(link, "", Vec::new()).map_err(|_| Errno::INVAL)?;
        Ok(<std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(target.into_bytes()).into())
    }

    fn rule_for<'a>(&'a self, path: &Path) -> (&'a Path, &'a Access) {
        match &self.layout {
            // It would be this process's, with all the variables that commands do not get.
            _ if path.starts_with("/proc") => (Path::new("/proc"), &Access::System),
            Some(layout) => layout.rule_for(path),
            None => (Path::new("/"), &Access::Write),
        }
    }

    /// Where the host has what a command sees at `path`. In an overlay a folder can be two, the upper first.
    fn layers(&self, path: &Path) -> Vec<PathBuf> {
        let (top, access) = self.rule_for(path);
        let within = path.strip_prefix(top).unwrap_or(path);
        let overlaid = |stack: Stack| match stack.find(within) {
            Ok(Some(item)) if item.folder.0.is_empty() => vec![item.path],
            Ok(item) => item.map(|item| item.folder.0).unwrap_or_default(),
            // The fault is met again when it is opened.
            Err(_) => Vec::from_iter(stack.0.last().map(|layer| disk::below(layer.clone(), within))),
        };
        match access {
            Access::Hidden => Vec::from_iter(self.own_under_mask(path)),
            Access::System | Access::Scratch => Vec::new(),
            Access::Image => {
                let image = self.layout.iter().flat_map(|layout| &layout.image);
                image
                    .map(|image| self.mounted.way_to(&disk::below(image.stack.mount_point(), within)))
                    .collect()
            }
            Access::Private(own) => match self.inherited(own) {
                Some(stack) => overlaid(stack.clone()),
                None => vec![disk::below(own.clone(), within)],
            },
            Access::Overlay { store, .. } => {
                let is_masked = self.layout.as_ref().is_some_and(|layout| layout.is_masked(path));
                let upper = store.join("upper");
                let mut stack = self.inherited(&upper).cloned().unwrap_or(Stack(vec![upper]));
                stack.0.extend((!is_masked).then(|| top.into()));
                overlaid(stack)
            }
            _ => vec![self.mounted.way_to(path)],
        }
    }

    /// The session's folder `own` with the layers below it, if it is a fork's and its parent had changes there.
    fn inherited(&self, own: &Path) -> Option<&Stack> {
        self.layout.as_ref()?.fork.stacks.get(own)
    }

    /// The session's own file, under a name whose file on the host is hidden.
    fn own_under_mask(&self, path: &Path) -> Option<PathBuf> {
        let own = self.layout.as_ref().filter(|layout| layout.is_masked(path))?.sessions_copy(path)?;
        disk::stat(&own).ok()?.filter(|stat| !disk::kind(stat).is_char_device()).map(|_| own)
    }

    /// Whether the sandbox has anything of its own at or below `path`.
    pub(crate) fn has_rules_below(&self, path: &Path) -> bool {
        self.layout
            .as_ref()
            .map_or(path.parent().is_none(), |layout| layout.rules_below(path).next().is_some())
    }

    pub(crate) fn on_host(&self, path: &Path) -> Option<PathBuf> {
        self.layers(path).into_iter().next()
    }

    /// `path` is resolved, here and below.
    pub(crate) fn stat(&self, path: &Path) -> Result<Stat, Refusal> {
        self.check_readable(path)?;
        let found = self.on_host(path).map_or(Ok(None), |host| disk::stat(&host));
        found
            .and_then(|stat| stat.ok_or(io::ErrorKind::NotFound.into()))
            .map_err(|error| self.failed(path, &error))
    }

    pub(crate) fn check_regular(&self, path: &Path) -> Result<(), Refusal> {
        let problem = match disk::kind(&self.stat(path)?) {
            FileType::RegularFile => return Ok(()),
            FileType::Directory => "is a folder. search_files lists it",
            _ => "is not a regular file. Use a command for it",
        };
        Err(Refusal::invalid(format!("{} {problem}.", self.show(path))))
    }

    pub(crate) fn open(&self, path: &Path) -> Result<(File, Stat), Refusal> {
        // Merely opening a device can do something.
        self.check_regular(path)?;
        disk::open_file(CWD, &self.on_host(path).unwrap_or_default(), OFlags::RDONLY)
            .map_err(|error| self.failed(path, &error))
    }

    /// Whether it is part of the session's copy of the home.
    fn is_layered(&self, access: &Access) -> bool {
        matches!(access, Access::Overlay { .. } | Access::Hidden)
            || matches!(access, Access::Private(own) if self.inherited(own).is_some())
    }

    /// In order, without what is hidden.
    pub(crate) fn list(&self, folder: &Path) -> io::Result<Vec<(PathBuf, FileType)>> {
        let list = |host: &PathBuf| disk::list(disk::open(host, OFlags::DIRECTORY)?);
        let layers = self.layers(folder);
        let is_overlay = self.is_layered(self.rule_for(folder).1);
        if let [only] = &layers[..]
            && !is_overlay
            && !self.has_rules_below(folder)
        {
            let names = list(only)?;
            if names.iter().all(|(_, kind)| *kind != FileType::Unknown) {
                return Ok(names);
            }
        }
        let mut names = BTreeMap::new();
        for layer in &layers {
            // A layer need not have the folder.
            if !disk::stat(layer)?.is_some_and(|stat| disk::kind(&stat).is_dir()) {
                continue;
            }
            for (name, _) in list(layer)? {
                let stat = self.on_host(&folder.join(&name)).map_or(Ok(None), |host| disk::stat(&host))?;
                names.extend(stat.map(|stat| (name.into_os_string(), disk::kind(&stat))));
            }
        }
        for (path, _) in self.layout.iter().flat_map(|layout| layout.rules_below(folder)) {
            let (Ok(rest), Some(Ok(Some(stat)))) =
                (path.strip_prefix(folder), self.on_host(path).map(|host| disk::stat(&host)))
            else {
                continue;
            };
            let kind = if rest.iter().count() > 1 { FileType::Directory } else { disk::kind(&stat) };
            names.extend(rest.iter().next().map(|name| (name.to_owned(), kind)));
        }
        Ok(names.into_iter().map(|(name, kind)| (name.into(), kind)).collect())
    }

    pub fn check_readable(&self, path: &Path) -> Result<(), Refusal> {
        let is_sealed =
            self.layout.iter().flat_map(|layout| &layout.sealed).any(|sealed| path.starts_with(sealed));
        let problem = match self.rule_for(path).1 {
            Access::System => "is each command's own. Use a command for it".into(),
            Access::Image => return Ok(()),
            _ if self.unreadable.iter().any(|denied| path.starts_with(denied)) => {
                "is hidden by the configuration's `deny`. Work without it".into()
            }
            Access::Hidden if is_sealed => "is Stockade's own state, which no permission opens".into(),
            Access::Hidden if self.own_under_mask(path).is_none() => {
                format!("is hidden by the sandbox. It needs the permission read:{}", path.display())
            }
            _ => return Ok(()),
        };
        Err(self.not_permitted(path, &problem))
    }

    /// Returns where the host has it, and whether it is a mount point, which cannot be replaced or removed.
    pub fn check_writable(&self, path: &Path, removes: bool) -> Result<(PathBuf, bool), Refusal> {
        if self.mode == Mode::ReadOnly {
            return Err(self.not_permitted(
                path,
                "cannot be changed: the mode is read-only, and only the user can change that",
            ));
        }
        self.check_readable(path)?;
        let (top, access) = self.rule_for(path);
        let is_watched =
            self.layout.iter().flat_map(|layout| &layout.watched).any(|watched| path.starts_with(watched));
        let problem = match access {
            _ if self.is_layered(access) => format!(
                "is in the session's copy of the home, which only commands can change. Use one, unless the host's own file must change. It needs the permission write:{}",
                path.display()
            ),
            _ if removes && (top == path || self.has_rules_below(path)) => "is held in place by the sandbox, and cannot be removed".into(),
            Access::Write | Access::Private(_) | Access::Image if !is_watched => return Ok((self.on_host(path).unwrap_or_default(), top == path)),
            _ if path.starts_with(&self.workspace) => "is protected: an agent client, git on the host or Stockade obeys it, or `deny` names it. Ask the user to change it".into(),
            _ => format!("is outside the writable folders. It needs the permission write:{}", path.display()),
        };
        Err(self.not_permitted(path, &problem))
    }

    fn not_permitted(&self, path: &Path, problem: &str) -> Refusal {
        Refusal::new(ErrorCode::NotPermitted, format!("{} {problem}.", self.show(path)))
    }

    pub(crate) fn failed(&self, path: &Path, error: &io::Error) -> Refusal {
        let shown = self.show(path);
        match error.kind() {
            io::ErrorKind::NotFound => Refusal::new(
                ErrorCode::NotFound,
                format!("{shown} does not exist. search_files finds files by name."),
            ),
            io::ErrorKind::PermissionDenied
                if self.layout.as_ref().is_some_and(|layout| layout.image.is_some()) =>
            {
                self.not_permitted(
                    path,
                    "is closed by its mode or owner to the file tools, which are not root. Use a command",
                )
            }
            io::ErrorKind::PermissionDenied => self
                .not_permitted(path, "is closed to this user by its mode or owner, and not by the sandbox"),
            _ => Refusal::new(ErrorCode::FileSystem, format!("{shown} cannot be used: {error}.")),
        }
    }
}
