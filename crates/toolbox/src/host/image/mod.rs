//! Gives a session its image at its first call, and holds later calls to that.

mod files;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use stockade_api::printable;
use stockade_forks::{LayerStore, RootsHold, create_without_workspace, remove_root};
use stockade_image::{Images, Reference};
use stockade_journal::{DEFAULT_WORKING_FOLDER, Session, SessionImage, SessionName, unusable, while_idle};
use stockade_policy::{Config, ErrorCode, ImageVariables, Mode, Refusal};
use stockade_sandbox::{APT_SETTINGS, Users};
use stockade_view::{DEFAULT_SESSION, Workspace, check_exists, misconfigured};

use super::{CallView, Toolbox};
pub(crate) use files::RootFiles;

/// Hears, a line at a time, how the pull of a session's image gets on.
#[derive(Clone)]
pub struct PullListener(pub Arc<dyn Fn(&str) + Send + Sync>);

impl fmt::Debug for PullListener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("PullListener")
    }
}

impl Toolbox {
    pub(super) fn enter(&mut self, name: &SessionName) -> Result<(), Refusal> {
        self.terms = self.inputs.enter(name)?;
        if !self.has_host_workspace() {
            let folder =
                self.inputs.fork.map(|_| self.session()).transpose()?.map(|session| session.workspace);
            self.inputs.workspace = Workspace::in_image(folder.unwrap_or(DEFAULT_WORKING_FOLDER.into()));
        }
        self.had_image =
            SessionImage::of(&self.inputs.state, self.inputs.workspace.identity(), name.as_str()).is_some();
        Ok(())
    }

    /// For a caller that is going to work. A new session with no workspace on the host is made now, since its image
    /// says where it works.
    pub fn started(mut self) -> Result<Self, Refusal> {
        if !self.has_host_workspace()
            && self.inputs.fork.is_none()
            && let Some(wanted) = self.config()?.image
        {
            self.make_without_workspace(&wanted.parse()?)?;
            self.enter(&self.session_name().parse()?)?;
        }
        Ok(self)
    }

    /// Whether the session had one when it was named.
    pub fn had_image(&self) -> bool {
        self.had_image
    }

    /// Whether its commands run in an image, or will.
    pub fn wants_image(&self) -> bool {
        self.had_image || self.config().is_ok_and(|config| config.image.is_some())
    }

    pub fn has_host_workspace(&self) -> bool {
        self.inputs.workspace.is_on_host()
    }

    /// For a call that runs a command or touches a file.
    pub(crate) fn working_view(&self) -> Result<CallView, Refusal> {
        self.settled(|| self.call_view(), |view| (view.session(), view.config()))
    }

    /// The same, for one that needs no layout yet.
    pub(crate) fn working_session(&self) -> Result<(Session, Config), Refusal> {
        self.settled(|| Ok((self.session()?, self.config()?)), |(session, config)| (session, config))
    }

    /// Opens the session, and again if it has had to be given its image.
    fn settled<T>(
        &self,
        open: impl Fn() -> Result<T, Refusal>,
        parts: fn(&T) -> (&Session, &Config),
    ) -> Result<T, Refusal> {
        let mut opened = open()?;
        check_exists(parts(&opened).0)?;
        if let (session @ Session { image: None, .. }, config @ Config { image: Some(wanted), .. }) =
            parts(&opened)
        {
            check_mode(session, config)?;
            if session.is_undecided() {
                self.fix_image(session, wanted)?;
            }
            opened = open()?;
        }
        let (session, config) = parts(&opened);
        self.check_image(session, config).map(|()| opened)
    }

    fn check_image(&self, session: &Session, config: &Config) -> Result<(), Refusal> {
        let name = session.name();
        let start_again = || {
            format!(
                "To start afresh, name a new session with --session, or end this one with `{} drop {name}`",
                self.command_for(DEFAULT_SESSION)
            )
        };
        let problem = match (&session.image, &config.image) {
            (None, None) if self.had_image => {
                let message = format!("The image session {name} has been dropped. Work in another session.");
                return Err(Refusal::new(ErrorCode::NotFound, message));
            }
            (None, None) => {
                match session.wanted_image().map_err(unusable)?.filter(|_| session.is_undecided()) {
                    Some(wanted) => format!(
                        "was to have the image {wanted:.200}, which was not pulled. To try again, name an image with --image"
                    ),
                    None => return Ok(()),
                }
            }
            (Some(_), None) => return check_mode(session, config),
            (None, Some(wanted)) => {
                let asker =
                    if self.inputs.sources.image.is_some() { "" } else { ", which the configuration names" };
                format!("has begun on the host's files, so it cannot have the image {wanted:.200}{asker}")
            }
            (Some(SessionImage { image, .. }), Some(wanted)) => {
                let reference: Reference = wanted.parse()?;
                if reference.to_string() == image.reference
                    || self.images(session)?.id_of(&reference).as_ref() == Some(&image.id)
                {
                    return check_mode(session, config);
                }
                format!("has the image {}, so it cannot have {wanted:.200}", image.reference)
            }
        };
        Err(misconfigured(format!("Nothing ran: the session {name} {problem}. {}.", start_again())))
    }

    pub(crate) fn images(&self, session: &Session) -> Result<Images, Refusal> {
        Images::open(&session.root, self.keeper_program())
    }

    /// Pulls the image if it is missing. `keep` stores the record, and returns false if another call was first.
    fn with_new_root(
        &self,
        session: &Session,
        reference: &Reference,
        keep: impl FnOnce(&SessionImage) -> std::io::Result<bool>,
    ) -> Result<(), Refusal> {
        let (users, state) = (Users::available(), session.state_path());
        let report = |line: &str| {
            self.on_pull.iter().for_each(|listener| listener.0(line));
            true
        };
        let (image, _image_hold) =
            self.images(session)?.provide(reference, users, self.environment(), &report)?;
        let roots = RootsHold::new(&session.root).map_err(unusable)?;
        let image = roots.new_root(state, image, users).map_err(unusable)?;
        if !keep(&image).map_err(unusable)? {
            session.or_log(
                "remove a root that is not needed",
                remove_root(self.keeper_program(), state, &image),
            );
        }
        Ok(())
    }

    fn fix_image(&self, session: &Session, wanted: &str) -> Result<(), Refusal> {
        // Also if the name is malformed, so that the next call does not mean the host's files.
        session.note_wanted_image(&printable(wanted)).map_err(unusable)?;
        self.with_new_root(session, &wanted.parse()?, |image| {
            let write = || session.is_undecided().then(|| image.write(&session.dir)).transpose();
            Ok(while_idle(&session.dir, write)?.transpose()?.flatten().is_some())
        })
    }

    fn make_without_workspace(&self, reference: &Reference) -> Result<(), Refusal> {
        let session = self.session()?;
        self.with_new_root(&session, reference, |image| {
            let store = LayerStore::lock(&session.workspace_dir)?;
            if self.inputs.present_fork().is_some() {
                return Ok(false);
            }
            let folder = working_folder(&session, image);
            create_without_workspace(self.keeper_program(), (&store, &session), image.clone(), &folder)
                .map(|()| true)
        })
    }
}

fn check_mode(session: &Session, config: &Config) -> Result<(), Refusal> {
    let message = format!(
        "Nothing ran: in the session {} commands run in an image, which exists only inside the sandbox, and full-access \
         mode has none. Use the workspace mode.",
        session.name()
    );
    if config.mode == Mode::FullAccess { Err(Refusal::new(ErrorCode::NotPermitted, message)) } else { Ok(()) }
}

/// The image's own, unless that is the root itself or a folder that each job has its own of.
fn working_folder(session: &Session, image: &SessionImage) -> PathBuf {
    let files = RootFiles::new(session, image);
    let is_usable = |folder: &PathBuf| {
        folder.parent().is_some()
            && folder.to_str().is_some()
            && !["/dev", "/proc", "/sys"].iter().any(|own| folder.starts_with(own))
    };
    let own =
        image.image.working_folder.as_ref().map(|folder| files.resolve(&PathBuf::from("/").join(folder)));
    own.filter(is_usable).unwrap_or_else(|| files.resolve(DEFAULT_WORKING_FOLDER.as_ref()))
}

pub(crate) fn variables(image: &SessionImage) -> ImageVariables {
    let variables = ImageVariables::new(&image.image.environment);
    if image.users.are_real() { variables } else { variables.with_default("APT_CONFIG", APT_SETTINGS) }
}
