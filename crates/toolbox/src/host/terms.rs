//! A toolbox for one very session, and what that session is held to.

use stockade_api::{ErrorCode, Refusal};
use stockade_engine::TrackerClient;
use stockade_journal::keyed_requests::{self, Claim};
use stockade_journal::{Lease, SESSIONS, Session, SessionName, Terms, unusable};
use stockade_policy::Narrowing;
use stockade_view::no_session;

use super::Toolbox;

impl Toolbox {
    /// The same, in a session that must exist. Once that is dropped every call is refused, even if another has taken
    /// its name. It keeps connections of its own to the engine.
    pub fn existing_session(&self, name: &str) -> Result<Self, Refusal> {
        let parsed: SessionName = name.parse().map_err(|_| no_session(&format!("{name:.80?}")))?;
        let session = Session::existing(&self.inputs.state, self.inputs.workspace.identity(), &parsed)?;
        let session = session.ok_or_else(|| no_session(name))?;
        let id = Terms::ensure(&session.dir)?.id;
        let mut toolbox = Self { views: Default::default(), ..self.in_session(name)? };
        if toolbox.terms.as_ref().is_none_or(|terms| terms.id != id) {
            return Err(no_session(name));
        }
        toolbox.inputs.pinned = Some(id);
        // The configuration's image is only for sessions that have none yet.
        Ok(toolbox.with_image(session.image.map(|image| image.image.reference)))
    }

    /// The same, in a session that exists. It makes none, and stores nothing in it.
    pub fn visit(&self, name: &str) -> Result<Self, Refusal> {
        // In this order, a fork that is dropped meanwhile is refused at its first use.
        let toolbox = self.in_session(name)?;
        let image = self.session()?.sibling(name)?.image;
        Ok(toolbox.with_image(image.map(|image| image.image.reference)))
    }

    /// As they were when the session was named.
    pub fn terms(&self) -> Option<&Terms> {
        self.terms.as_ref()
    }

    /// Those of another session. It creates nothing.
    pub fn terms_of(&self, name: &str) -> Result<Option<Terms>, Refusal> {
        let Ok(name) = name.parse::<SessionName>() else { return Ok(None) };
        Terms::of(&self.inputs.state, self.inputs.workspace.identity(), name.as_str())
    }

    /// Keeps the session from expiring meanwhile. `None` if it has no time to live. Either way it is there now.
    pub fn lease(&self) -> Result<Option<Lease>, Refusal> {
        let session = self.session()?;
        if self.terms.as_ref().is_none_or(|terms| terms.ttl_ms.is_none()) {
            return Ok(None);
        }
        match Lease::take(&session) {
            Ok(lease) if lease.is_for_a_live_session() => Ok(Some(lease)),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(unusable(error)),
            _ => Err(no_session(self.session_name())),
        }
    }

    /// The same, at no cost for a session with no time to live, which it does not make.
    pub fn lease_if_expiring(&self) -> Result<Option<Lease>, Refusal> {
        if self.terms.as_ref().is_some_and(|terms| terms.ttl_ms.is_some()) { self.lease() } else { Ok(None) }
    }

    pub fn count_sessions(&self) -> Result<usize, Refusal> {
        self.session()?.workspace_dir.names_in(SESSIONS).map(|names| names.len()).map_err(unusable)
    }

    /// See [`keyed_requests::claim`].
    pub fn claim_request(&self, key: (&str, &str), request: &[u8]) -> Result<Claim, Refusal> {
        keyed_requests::claim(&self.session()?.workspace_dir, key, request)
    }

    /// For a process that is about to exit, and wants to leave none behind.
    pub fn dismiss_engine(&self) {
        if let Ok(session) = self.session() {
            session.or_log(
                "dismiss the engine",
                TrackerClient::new(&session, self.keeper_program()).dismiss_engine(),
            );
        }
    }

    pub(crate) fn with_image(mut self, image: Option<String>) -> Self {
        self.inputs.sources.image = image.or(self.inputs.sources.image);
        self
    }

    /// With the policy that a new session would get.
    pub(crate) fn without_narrowing(&self) -> Self {
        let mut toolbox = self.clone();
        toolbox.inputs.sources.narrowing = Narrowing::default();
        toolbox
    }

    /// `None` for the user that commands run as anyway. Only an image has others.
    pub(crate) fn other_user(&self, user: Option<String>) -> Result<Option<String>, Refusal> {
        let Some(user) = user else { return Ok(None) };
        let image = self.working_session()?.0.image;
        let problem = match image {
            _ if user.is_empty() || user.len() > 256 || user.contains(|each: char| each.is_control()) => {
                return Err(Refusal::invalid(
                    "`user` is the name or the number of one of the image's users.",
                ));
            }
            Some(_) if ["root", "0"].contains(&&*user) => return Ok(None),
            Some(image) if image.users.are_real() => return Ok(Some(user)),
            Some(_) => "this image's users are not real. `stockade status` says how to get them",
            None if user == rustix::process::geteuid().as_raw().to_string() => return Ok(None),
            None => "only a session with an image has other users. Leave `user` out, or use an image",
        };
        Err(Refusal::new(ErrorCode::Unsupported, format!("Nothing can be done as {user}: {problem}.")))
    }
}
