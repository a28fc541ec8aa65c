//! Builds a supervisor's sandbox, in the process table that it shares with the session's other jobs.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};

use stockade_gate::JobNetwork;
use stockade_journal::Dir;
use stockade_journal::image::open_strays;
use stockade_sandbox::{
    ProcessTable, Sandbox, SessionNamespaces, SetupError, Strays, Surroundings, enter_overlays,
};

use super::setting::Setting;

const TABLE_PREFIX: &str = "table.";

#[derive(Debug)]
pub(super) enum NotBuilt {
    /// Another job, or the end of the process table, got in the way. The next attempt may well succeed.
    Interrupted,
    Failed(SetupError),
}

impl From<SetupError> for NotBuilt {
    fn from(error: SetupError) -> Self {
        Self::Failed(error)
    }
}

/// Whether the other end has left, as a caller or a reaper can at any time.
pub(super) fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

pub(super) struct Built {
    pub sandbox: Sandbox,
    pub network: Option<JobNetwork>,
    pub overlays: Vec<OwnedFd>,
    pub strays: Option<Strays>,
}

pub(super) fn build(setting: Setting<'_>) -> Result<Built, NotBuilt> {
    let Some((namespaces, layout)) = setting.namespaces.zip(setting.layout()) else {
        if setting.session.needs_mounts() {
            return Err(SetupError::new(
                "start a job",
                &"without namespaces it would change the host's files, and not the session's",
            )
            .into());
        }
        let sandbox = step("start the reaper", Sandbox::without_namespaces(setting.layout()))??;
        return Ok(Built { sandbox, network: None, overlays: Vec::new(), strays: None });
    };
    let (connection, vacant) =
        step("reach the process table", call_table(&setting.session.dir, namespaces, &setting.spec.table))?;
    namespaces.enter()?;
    vacant.map(|listener| ProcessTable::start(listener, namespaces)).transpose()?;
    if layout.fork != setting.session.overlays || layout.image != setting.session.image_root() {
        return Err(SetupError::new(
            "start a job",
            &"its session has been dropped, or has become a fork or got an image",
        )
        .into());
    }
    let overlays = enter_overlays(namespaces, layout)?;
    let real_users = layout.image.as_ref().filter(|image| image.users.are_real());
    let strays =
        real_users.map(|_| open_strays(setting.session).map(|list| Strays::for_layout(list, layout)));
    let strays = step("prepare for the image's users", strays.transpose())?;
    let network = step("start the job's resolver", JobNetwork::claim())?;
    let resolver = step("start the job's resolver", network.resolver_address())?;
    let table = step("join the process table", ProcessTable::join(connection))??;
    let surroundings =
        Surroundings { resolver, shares_shm: setting.spec.shares_shm, strays: strays.as_ref() };
    let sandbox = step("start the reaper", Sandbox::in_namespaces(namespaces, table, layout, surroundings))??;
    Ok(Built { sandbox, network: Some(network), overlays, strays })
}

fn step<T>(name: &str, result: io::Result<T>) -> Result<T, NotBuilt> {
    result.map_err(|error| {
        if is_hang_up(&error) { NotBuilt::Interrupted } else { SetupError::new(name, &error).into() }
    })
}

/// Also returns the table's listener, if nobody answers on it yet.
fn call_table(
    session: &Dir,
    namespaces: &SessionNamespaces,
    table: &str,
) -> io::Result<(UnixStream, Option<UnixListener>)> {
    // A process can enter only a pid namespace that lies below its own.
    let own = rustix::fs::stat("/proc/self/ns/pid")?.st_ino;
    let name = format!("{TABLE_PREFIX}{}.{own}.{table}.sock", namespaces.identity());
    if let Some(connection) = session.connect(&name)? {
        return Ok((connection, None));
    }
    let _starting = session.lock()?;
    if let Some(connection) = session.connect(&name)? {
        return Ok((connection, None));
    }
    for old in session.names()?.iter().filter(|old| old.starts_with(TABLE_PREFIX)) {
        if session.connect(old)?.is_none() {
            session.remove(old);
        }
    }
    let listener = session.listen(&name)?;
    Ok((session.connect(&name)?.ok_or(io::ErrorKind::NotConnected)?, Some(listener)))
}
