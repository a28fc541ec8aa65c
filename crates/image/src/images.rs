//! The images of one state folder, as the rest of Stockade uses them.

use std::ffi::OsString;
use std::path::Path;

use stockade_api::{ImageList, ImageRemoval, ImageSession, ImageSummary, Refusal};
use stockade_journal::image::{ImageUser, image_users};
use stockade_journal::{BaseImage, Dir, unusable};
use stockade_sandbox::Users;

use crate::error::{Error, Result, quoted};
use crate::progress::{OnProgress, Progress};
use crate::pull::Pull;
use crate::reference::Reference;
use crate::source;
use crate::store::{Draft, FILES, Hold, Image, Naming, Origin, Store};

/// The fewest hex digits of an id that can stand for an image.
const SHORT_ID: usize = 12;

#[derive(Debug)]
pub struct Images {
    pub(crate) store: Store,
}

impl Images {
    /// `program`'s `main` starts with [`crate::serve_chore_if_asked`].
    pub fn open(state: &Dir, program: &Path) -> Result<Self, Refusal> {
        Ok(Self { store: Store::open(state, program).map_err(unusable)? })
    }

    /// The stored image, unpacked for these users. It is pulled if it is missing, or its file has changed.
    ///
    /// Drop the hold as soon as a session's record names the image.
    pub fn provide(
        &self,
        reference: &Reference,
        users: Users,
        environment: &[(OsString, OsString)],
        on_progress: OnProgress,
    ) -> Result<(BaseImage, Hold), Refusal> {
        self.get(reference, users, environment, on_progress, |origin| !reference.has_changed_since(origin))
    }

    /// The same, but it asks the source even for a stored image. A committed one has no source but the store.
    pub fn pull(
        &self,
        reference: &Reference,
        users: Users,
        environment: &[(OsString, OsString)],
        on_progress: OnProgress,
    ) -> Result<(BaseImage, Hold), Refusal> {
        self.get(reference, users, environment, on_progress, |origin| origin == Origin::Commit)
    }

    fn get(
        &self,
        reference: &Reference,
        users: Users,
        environment: &[(OsString, OsString)],
        on_progress: OnProgress,
        will_do: impl Fn(Origin) -> bool,
    ) -> Result<(BaseImage, Hold), Refusal> {
        let get = || {
            let hold = self.store.hold()?;
            // A record that cannot be read is replaced.
            let stored =
                self.store.find(reference).ok().flatten().filter(|(naming, _)| will_do(naming.origin));
            let stored = stored.map(|(_, image)| image);
            let base = stored.as_ref().map(|image| base_image(reference, image, users));
            if let Some(base) =
                base.filter(|base| base.layers.iter().all(|it| self.store.state.join(it).exists()))
            {
                return Ok((base, hold));
            }
            let draft = Draft::new(&self.store, &hold)?;
            stored.iter().try_for_each(|image| draft.pin(image, &hold))?;
            drop(hold);
            let image = Progress::watch(&format!("Pulling {reference}"), &draft, on_progress, |progress| {
                // A failure here is for `gc` to report.
                let _ = self.store.remove_dead_drafts();
                let pull = Pull { draft: &draft, users, progress };
                match stored {
                    Some(image) => pull.unpack_again(&image).map(|()| image),
                    None => fetch(&pull, reference, environment),
                }
            })?;
            // Taken while the draft still pins the image.
            Ok((base_image(reference, &image, users), self.store.hold()?))
        };
        get().map_err(|error: Error| error.refusal(format_args!("The image {reference} was not pulled")))
    }

    /// Of the image that is stored under this reference. It asks no source.
    pub fn id_of(&self, reference: &Reference) -> Option<String> {
        self.store.find(reference).ok()?.map(|(_, image)| image.id())
    }

    /// In the order of their references.
    pub fn list(&self) -> Result<ImageList, Refusal> {
        let list = || {
            let (_hold, sessions) = (self.store.hold()?, self.sessions()?);
            let mut list = ImageList::default();
            for naming in self.store.namings()? {
                let image = self.store.image(naming.manifest)?;
                list.images.extend(image.map(|image| self.summarize(naming, &image, &sessions)).transpose()?);
            }
            list.images.sort_by(|one, other| one.reference.cmp(&other.reference));
            Ok(list)
        };
        list().map_err(|error: Error| error.refusal("The images cannot be listed"))
    }

    pub fn summary(&self, reference: &Reference) -> Result<ImageSummary, Refusal> {
        let summary = self
            .named(reference)
            .and_then(|(naming, image)| self.summarize(naming, &image, &self.sessions()?));
        summary.map_err(|error| error.refusal(format_args!("The image {reference} cannot be described")))
    }

    /// Removes a name, or all the names of an id, and then whatever nothing else needs.
    pub fn remove(&self, reference_or_id: &str) -> Result<ImageRemoval, Refusal> {
        let parsed = reference_or_id.parse::<Reference>();
        let forget = || match &parsed {
            Ok(reference)
                if let id = self.id_of(reference)
                    && self.store.forget(&reference.to_string())? =>
            {
                Ok((id.unwrap_or_default(), vec![reference.to_string()]))
            }
            _ => {
                let (id, names) = self.with_id(reference_or_id)?;
                names.iter().try_for_each(|name| self.store.forget(name).map(drop))?;
                Ok((id, names))
            }
        };
        let (id, names) = forget().map_err(|error: Error| match (error, &parsed) {
            (Error::NotFound(_), Err(malformed)) if id_digits(reference_or_id).is_none() => malformed.clone(),
            (error, _) => {
                error.refusal(format_args!("The image {} was not removed", quoted(reference_or_id)))
            }
        })?;
        let unfinished = |error: Error| {
            error.refusal(format_args!(
                "{} has lost its name, but its files stay until `stockade gc`",
                names.join(", ")
            ))
        };
        let mut removal = ImageRemoval::default();
        removal.sessions = sessions_of(&id, &self.sessions().map_err(unfinished)?);
        removal.bytes = self.store.collect_garbage().map_err(unfinished)?;
        removal.removed = names;
        Ok(removal)
    }

    /// Removes the blobs, layers and drafts that no name and no session needs. Returns the bytes freed.
    pub fn collect_garbage(&self) -> Result<u64, Refusal> {
        self.store.collect_garbage().map_err(|error| error.refusal("Unused images were not cleared"))
    }

    pub(crate) fn named(&self, reference: &Reference) -> Result<(Naming, Image)> {
        self.store.find(reference)?.ok_or_else(not_stored)
    }

    /// The one id that starts so, and its names.
    fn with_id(&self, text: &str) -> Result<(String, Vec<String>)> {
        let digits = id_digits(text).ok_or_else(not_stored)?;
        let (mut ids, mut names) = (Vec::new(), Vec::new());
        for naming in self.store.namings()? {
            let image = self.store.image(naming.manifest)?;
            if let Some(image) = image.filter(|image| image.config.digest.hex().starts_with(digits)) {
                ids.push(image.id());
                names.push(naming.reference);
            }
        }
        ids.dedup();
        names.sort();
        match ids.pop() {
            Some(id) if ids.is_empty() => Ok((id, names)),
            Some(_) => Err(Error::Invalid("several ids start so. Give more of it".into())),
            None => Err(not_stored()),
        }
    }

    fn sessions(&self) -> Result<Vec<ImageUser>> {
        Ok(image_users(&Dir::existing(&self.store.state)?)?)
    }

    fn summarize(&self, naming: Naming, image: &Image, sessions: &[ImageUser]) -> Result<ImageSummary> {
        let mut summary = ImageSummary::default();
        (summary.reference, summary.id, summary.time) = (naming.reference, image.id(), naming.time);
        (summary.layers, summary.bytes) = (image.layers.len() as u64, self.store.space_of(image)?);
        summary.committed = naming.origin == Origin::Commit;
        summary.sessions = sessions_of(&summary.id, sessions);
        Ok(summary)
    }
}

fn fetch(pull: &Pull, reference: &Reference, environment: &[(OsString, OsString)]) -> Result<Image> {
    let origin = reference.origin();
    let source = source::open(reference, environment, pull.draft, pull.progress)?;
    let new = source::describe(&*source, pull.progress)?;
    pull.store(&new, Some(&*source), &Naming::new(reference.to_string(), &new.image, origin))?;
    Ok(new.image)
}

fn base_image(reference: &Reference, image: &Image, users: Users) -> BaseImage {
    BaseImage {
        reference: reference.to_string(),
        id: image.id(),
        environment: image.environment.clone(),
        working_folder: image.working_folder.clone(),
        layers: image
            .chains()
            .iter()
            .rev()
            .map(|chain| Store::layer_place(users, *chain).join(FILES))
            .collect(),
    }
}

fn sessions_of(id: &str, all: &[ImageUser]) -> Vec<ImageSession> {
    let describe = |user: &ImageUser| {
        let mut session = ImageSession::default();
        session.name.clone_from(&user.session);
        session.workspace = user.workspace.as_ref().map(|path| path.to_string_lossy().into());
        session
    };
    all.iter().filter(|user| user.image.image.id == id).map(describe).collect()
}

fn id_digits(text: &str) -> Option<&str> {
    let digits = text.strip_prefix("sha256:").unwrap_or(text);
    (digits.len() >= SHORT_ID && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
}

fn not_stored() -> Error {
    Error::NotFound("no image is stored under that name. `stockade image ls` lists those that are".into())
}
