//! The sessions that requests work in: which a token may open, how many there may be, and when they expire.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stockade_api::{DropResult, ErrorCode, Refusal};
use stockade_toolbox::{Lease, Toolbox, drop_expired, drop_sessions, forget_old_requests};
use tokio::sync::watch;
use tokio::time::Instant;

use super::access::Access;
use crate::threads::locked;

/// Each holds a few descriptors, and a thread of the engine.
const MAX_KEPT: usize = 256;
/// Another process may have made a session that expires.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const KEYS_SWEPT_EVERY: Duration = Duration::from_secs(3600);

pub(super) struct Sessions {
    pub toolbox: Arc<Toolbox>,
    most: usize,
    being_made: AtomicUsize,
    /// The tools of those that were used lately, and whether that was since the last sweep.
    kept: Mutex<HashMap<String, (Arc<Toolbox>, bool)>>,
    /// A private server keeps those that it has named itself and that have a time to live, and drops them when it ends.
    owned: Option<Mutex<HashMap<String, OpenSession>>>,
    /// Hashes of the names that have been a fork's, or a session's with an image or with narrower terms.
    set_apart: Mutex<HashSet<u64>>,
    next_sweep: watch::Sender<Instant>,
}

/// It does not expire while this lasts.
pub(super) struct OpenSession {
    pub toolbox: Arc<Toolbox>,
    pub lease: Option<Lease>,
}

impl Sessions {
    pub fn new(toolbox: Arc<Toolbox>, most: usize, is_private: bool) -> Arc<Self> {
        Arc::new(Self {
            toolbox,
            most,
            being_made: 0.into(),
            kept: Mutex::default(),
            owned: is_private.then(Mutex::default),
            set_apart: Mutex::default(),
            next_sweep: watch::Sender::new(Instant::now()),
        })
    }

    pub fn is_private(&self) -> bool {
        self.owned.is_some()
    }

    /// A token is not told whether a session that it does not open exists.
    pub fn open(&self, access: &Access, name: &str) -> Result<OpenSession, Refusal> {
        let kept = locked(&self.kept).get_mut(name).map(|(toolbox, is_used)| {
            *is_used = true;
            Arc::clone(toolbox)
        });
        if let Some(Ok(open)) = kept.filter(|toolbox| access.opens(toolbox)).map(OpenSession::new) {
            return Ok(open);
        }
        let toolbox = access
            .opens_name(&self.toolbox, name)
            .then(|| self.toolbox.existing_session(name))
            .transpose()?;
        let toolbox = toolbox.filter(|toolbox| access.opens(toolbox)).ok_or_else(|| {
            let message = format!("There is no session {name:.80?} that this token opens. It opens only its own, and the forks of that.");
            Refusal::new(ErrorCode::NoSession, message)
        })?;
        self.keep(toolbox)
    }

    /// For `/mcp`, where naming a session makes it. A client whose own has been dropped must not get more in its place.
    pub fn open_or_make(&self, name: &str) -> Result<OpenSession, Refusal> {
        let toolbox = self.toolbox.in_session(name)?.started()?;
        if self.was_set_apart(&toolbox) {
            let message = format!("The session {name} has been dropped. Work in another session.");
            return Err(Refusal::new(ErrorCode::NoSession, message));
        }
        Ok(OpenSession { lease: toolbox.lease_if_expiring()?, toolbox: toolbox.into() })
    }

    /// Whether its name was set apart and no longer is. One that is now is noted.
    fn was_set_apart(&self, session: &Toolbox) -> bool {
        let is_narrowed = session.terms().is_some_and(|terms| terms.narrowing != Default::default());
        let (is_apart, mut all) =
            (is_narrowed || session.had_image() || session.is_fork(), locked(&self.set_apart));
        let name = all.hasher().hash_one(session.session_name());
        if is_apart {
            all.insert(name);
        }
        // One that has terms was made on purpose.
        !is_apart && session.terms().is_none() && all.contains(&name)
    }

    /// `make` adds a session, unless it `is_reuse`.
    pub fn add(
        &self,
        (has_own_name, is_reuse): (bool, bool),
        make: impl FnOnce() -> Result<Toolbox, Refusal>,
    ) -> Result<OpenSession, Refusal> {
        let others = self.being_made.fetch_add(1, Ordering::SeqCst);
        let made = self.toolbox.count_sessions().and_then(|count| {
            let message = || format!(
                "No session was made: this server allows {} in its workspace. Drop some, or raise its --max-sessions.",
                self.most
            );
            if is_reuse || count + others < self.most { make() } else { Err(Refusal::new(ErrorCode::QuotaExceeded, message())) }
        });
        self.being_made.fetch_sub(1, Ordering::SeqCst);
        let open = self.keep(made?)?;
        let ttl = open.toolbox.terms().and_then(|terms| terms.ttl_ms).filter(|_| !is_reuse);
        match (ttl.map(Duration::from_millis), self.owned.as_ref().filter(|_| !has_own_name)) {
            (None, _) => {}
            (Some(_), Some(owned)) => {
                let held = OpenSession::new(Arc::clone(&open.toolbox))?;
                locked(owned).insert(open.toolbox.session_name().into(), held);
            }
            (Some(ttl), None) => self.sweep_within(ttl),
        }
        Ok(open)
    }

    pub fn remove(&self, name: &str, force: bool) -> Result<DropResult, Refusal> {
        let dropped = drop_sessions(&self.toolbox, &[name.into()], force)?;
        locked(&self.kept).remove(name);
        self.owned.iter().for_each(|owned| drop(locked(owned).remove(name)));
        Ok(dropped)
    }

    /// For a private server's end. What cannot be dropped now expires later.
    pub fn drop_owned(&self) {
        let Some(owned) = &self.owned else { return };
        let owned = std::mem::take(&mut *locked(owned));
        // Another session may have taken its name.
        for (name, _) in owned.into_iter().filter(|(_, open)| open.toolbox.lease().is_ok()) {
            let _ = self.remove(&name, true);
        }
        self.toolbox.dismiss_engine();
    }

    /// Goes on for as long as the server does.
    pub async fn sweep(self: Arc<Self>) {
        let (mut next_sweep, mut keys_due) = (self.next_sweep.subscribe(), Instant::now());
        loop {
            let due = *next_sweep.borrow_and_update();
            if tokio::time::timeout_at(due, next_sweep.changed()).await.is_ok() {
                continue;
            }
            self.next_sweep.send_replace(Instant::now() + LONGEST_PAUSE);
            let (sessions, sweeps_keys) = (Arc::clone(&self), Instant::now() >= keys_due);
            keys_due += if sweeps_keys { KEYS_SWEPT_EVERY } else { Duration::ZERO };
            // What fails now is tried again.
            let _ = tokio::task::spawn_blocking(move || {
                locked(&sessions.kept).retain(|_, (_, is_used)| std::mem::take(is_used));
                drop_expired(&sessions.toolbox)?.next_in.inspect(|&next| sessions.sweep_within(next));
                if sweeps_keys { forget_old_requests(&sessions.toolbox) } else { Ok(()) }
            })
            .await;
        }
    }

    fn sweep_within(&self, time: Duration) {
        let wanted = Instant::now() + time.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.next_sweep.send_if_modified(|due| wanted < std::mem::replace(due, wanted.min(*due)));
    }

    fn keep(&self, toolbox: Toolbox) -> Result<OpenSession, Refusal> {
        self.was_set_apart(&toolbox);
        let (open, mut kept) = (OpenSession::new(toolbox.into())?, locked(&self.kept));
        if let Some(name) = kept.keys().next().filter(|_| kept.len() >= MAX_KEPT).cloned() {
            kept.remove(&name);
        }
        kept.insert(open.toolbox.session_name().into(), (Arc::clone(&open.toolbox), true));
        Ok(open)
    }
}

impl OpenSession {
    fn new(toolbox: Arc<Toolbox>) -> Result<Self, Refusal> {
        Ok(Self { lease: toolbox.lease()?, toolbox })
    }
}
