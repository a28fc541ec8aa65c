//! Connections that the gate looks into: to add a secret, or to judge each request.
//!
//! Each has one connection onward, with the same protocol, and a thread of its own. Bodies stream through.

mod connect;
mod credentials;
mod echo;
mod exchange;
mod request;
mod response;
mod serve;
mod upload;

use std::fs::File;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use stockade_policy::{GateSecret, Host};

use crate::job::Job;
use crate::link::Inspection;
use crate::trust::{Authority, Roots, Trust, write_bundles};
pub use credentials::Credentials;
pub use echo::EchoMask;

/// What a job that may be inspected has.
pub(crate) struct Means {
    authority: Arc<Authority>,
    roots: Arc<Roots>,
    secrets: Vec<GateSecret>,
    /// In lower case.
    credential_headers: Vec<String>,
}

impl Means {
    /// It also fills the job's `files`, as [`crate::Registration`] describes them.
    pub fn new(inspection: Inspection, mut files: Vec<File>, trust: &Trust) -> io::Result<Self> {
        let Inspection { secrets, credential_headers, trusted } = inspection;
        let (authority, roots) = (trust.authority()?, trust.roots(&trusted)?);
        let of_image = (files.len() > 2).then(|| files.pop()).flatten();
        write_bundles(
            &authority,
            &roots,
            of_image,
            &files.try_into().map_err(|_| io::ErrorKind::InvalidData)?,
        )?;
        Ok(Self { authority, roots, secrets, credential_headers })
    }
}

/// One connection of a job's.
pub(crate) struct Inspected<'a> {
    pub job: &'a Arc<Job>,
    pub means: &'a Means,
    pub host: &'a Host,
    pub port: u16,
    /// The addresses that it may lead to.
    pub checked: &'a [SocketAddr],
}

impl Inspected<'_> {
    /// Returns once the connection has ended.
    pub fn serve(&self, client: TcpStream) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let served = runtime.and_then(|runtime| {
            tokio::task::LocalSet::new()
                .block_on(&runtime, Box::pin(async { serve::serve(self.connect(client).await?).await }))
        });
        if let Some(error) = served.err().filter(|error| !crate::relay::is_hang_up(error)) {
            self.job.note(&format!(
                "A connection to {}:{} has failed at the gate: {error}.",
                self.host, self.port
            ));
        }
    }
}

fn other_protocol(host: &Host, port: u16) -> String {
    format!(
        "A connection to {host}:{port} did not speak HTTP. Nothing else passes where a secret:NAME@HOST or an http: applies, \
         in `deny` too. Give that one a port, if it is meant for another."
    )
}
