//! Asks the workspace's engine for a session's view.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use stockade_journal::{Session, VIEWS_SOCKET};
use stockade_policy::Config;
use stockade_sandbox::sys::Channel;
use stockade_sandbox::{Layout, Stamp};
use stockade_view::{FilePolicy, Inputs, Query, View};

use super::tracking::KeptConnection;
use crate::protocol::{Identity, Rights, ViewReply, ViewRequest};

/// After this long, the caller does the work itself.
const ANSWER_TIME: Duration = Duration::from_secs(2);
const MAX_IDLE_CONNECTIONS: usize = 2;

/// All that a call needs to know of the host. It stays in use for as long as the engine reports no change.
#[derive(Debug)]
pub struct CachedView {
    pub session: Session,
    /// With the saved rules.
    pub config: Config,
    /// For the policy that was asked about, or else for the configuration's [`FilePolicy::first_choice`].
    /// A session that awaits its image has no first choice yet.
    pub layout: Option<Arc<Layout>>,
    /// Dropped with the view, since the state folder may be another by then.
    pub tracker: KeptConnection,
}

/// Keeps a few connections open between calls. Any number of threads can share it.
#[derive(Debug, Default)]
pub struct ViewClient {
    idle: Mutex<Vec<Connection>>,
}

#[derive(Debug)]
struct Connection {
    channel: Channel,
    query: Query,
    /// The latest answer.
    view: Option<Arc<CachedView>>,
}

impl ViewClient {
    /// The view as it is now. `None` if no engine runs, or it leaves this one to the caller.
    pub fn ask(&self, inputs: &Inputs, policy: Option<&FilePolicy>) -> Option<(Arc<CachedView>, Stamp)> {
        let is_for_this =
            |kept: &Connection| kept.query.inputs == *inputs && kept.query.policy.as_ref() == policy;
        let kept = {
            let mut idle = self.idle();
            idle.iter().rposition(is_for_this).map(|index| idle.remove(index))
        };
        // The engine behind a connection may have left since, and another have taken its place.
        let (connection, stamp) = kept.and_then(|kept| kept.ask(None).ok()).or_else(|| {
            let session = inputs.open_session().ok()?;
            let channel = Channel::new(session.files_dir().connect(VIEWS_SOCKET).ok()??);
            let query = Query { inputs: inputs.clone(), policy: policy.cloned() };
            Connection { channel, query, view: None }.ask(Some(session)).ok()
        })?;
        let answer = connection.view.clone().zip(stamp);
        let mut idle = self.idle();
        if idle.len() == MAX_IDLE_CONNECTIONS {
            idle.remove(0);
        }
        idle.push(connection);
        answer
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connection {
    /// `opened` is the session through which a new connection has just been made.
    fn ask(mut self, opened: Option<Session>) -> io::Result<(Self, Option<Stamp>)> {
        let query = opened.is_some().then(|| Box::new(self.query.clone()));
        self.channel.send(&ViewRequest { identity: Identity::own(), rights: Rights::own()?, query })?;
        let stamp = match self.channel.receive(Some(Instant::now() + ANSWER_TIME))? {
            ViewReply::Declined => None,
            ViewReply::Unchanged(stamp) => Some(stamp),
            ViewReply::Changed(view, stamp) => {
                let (View { settings, layout }, inputs) = (*view, &self.query.inputs);
                let session = opened.map_or_else(|| inputs.open_session(), Ok).map_err(io::Error::other)?;
                let config = settings.config(&inputs.sources);
                let (config, layout) = (config.map_err(io::Error::other)?, layout.map(Arc::new));
                self.view = Some(Arc::new(CachedView {
                    session,
                    config,
                    layout,
                    tracker: KeptConnection::default(),
                }));
                Some(stamp)
            }
        };
        Ok((self, stamp))
    }
}
