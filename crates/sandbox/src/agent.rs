//! Whether a command can reach one of the host's agents, such as ssh-agent.

use std::path::PathBuf;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentAccess {
    #[default]
    NotAllowed,
    NotRunning,
    /// Its socket, which has a rule in the layout.
    At(PathBuf),
}

impl AgentAccess {
    /// Tries the socket, since an agent that was killed leaves it behind. Never blocks.
    pub fn answers(&self) -> bool {
        let Self::At(path) = self else { return false };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let connected = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)
            .and_then(|socket| rustix::net::connect(socket, &SocketAddrUnix::new(path)?));
        matches!(connected, Ok(()) | Err(Errno::AGAIN))
    }
}
