//! Where the server listens: on TCP or a Unix socket, and if asked behind TLS.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use rustix::fs::{Mode, OFlags};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use stockade_toolbox::Toolbox;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener, UnixSocket};
use tokio_rustls::TlsAcceptor;

const BACKLOG: u32 = 4096;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Listen {
    /// An address or a name, and a port.
    Tcp(String),
    Unix(PathBuf),
    /// For the program that has started the server, and keeps its standard input open.
    Private,
}

#[derive(Debug, Clone)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

/// Two files of PEM.
#[derive(Debug)]
pub struct TlsFiles {
    pub certificates: PathBuf,
    pub key: PathBuf,
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, PathBuf),
    /// With the socket's file, which has no name.
    Private(UnixListener, OwnedFd),
}

impl Listener {
    pub async fn bind(listen: &Listen, toolbox: &Toolbox) -> anyhow::Result<Self> {
        match listen {
            Listen::Tcp(address) => TcpListener::bind(address).await.map(Self::Tcp).map_err(|error| {
                let advice = "Give --listen an address and a free port, as in 127.0.0.1:7411.";
                anyhow!("Cannot listen on {address:?}: {error}. {advice}")
            }),
            Listen::Unix(path) => {
                let is_refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
                let is_socket = path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
                // A server that was killed has left it.
                if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(is_refused) {
                    std::fs::remove_file(path)?;
                }
                listen_at(path).map(|listener| Self::Unix(listener, path.clone())).map_err(|error| {
                    let advice = "Give --listen a free path of under 108 bytes, in a folder that exists.";
                    anyhow!("Cannot listen on {}: {error}. {advice}", path.display())
                })
            }
            // With no name, no command can put another in its place, and nothing is left however the server ends.
            Listen::Private => {
                let open =
                    |path: &Path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
                let folder = open(&toolbox.shared_folder("console")?)?;
                let name = format!("/proc/self/fd/{}/{:016x}.sock", folder.as_raw_fd(), getrandom::u64()?);
                let (listener, file) = (listen_at(name.as_ref())?, open(name.as_ref())?);
                std::fs::remove_file(name)?;
                Ok(Self::Private(listener, file))
            }
        }
    }

    pub fn address(&self) -> io::Result<Address> {
        Ok(match self {
            Self::Tcp(listener) => Address::Tcp(listener.local_addr()?),
            Self::Unix(_, path) => Address::Unix(std::path::absolute(path)?),
            Self::Private(_, file) => {
                Address::Unix(std::fs::canonicalize("/proc/self")?.join(format!("fd/{}", file.as_raw_fd())))
            }
        })
    }

    /// With the address that the client has dialled.
    pub async fn accept(&self) -> io::Result<(Box<dyn Stream>, IpAddr)> {
        match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                let address = stream.set_nodelay(true).and_then(|()| stream.local_addr())?;
                Ok((Box::new(stream), address.ip()))
            }
            Self::Unix(listener, _) | Self::Private(listener, _) => {
                Ok((Box::new(listener.accept().await?.0), Ipv4Addr::LOCALHOST.into()))
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            // The next server replaces one that stays.
            let _ = std::fs::remove_file(path);
        }
    }
}

/// Only this user can connect.
fn listen_at(path: &Path) -> io::Result<UnixListener> {
    let socket = UnixSocket::new_stream()?;
    // The socket's file takes this mode.
    rustix::fs::fchmod(&socket, Mode::from(0o600))?;
    socket.bind(path)?;
    socket.listen(BACKLOG)
}

impl TlsFiles {
    pub(super) fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let certificates = CertificateDer::pem_file_iter(&self.certificates).and_then(Iterator::collect);
        let certificates: Vec<_> = certificates.with_context(|| {
            format!("Cannot read {}. Give --tls-cert a file of PEM", self.certificates.display())
        })?;
        let key = PrivateKeyDer::from_pem_file(&self.key).with_context(|| {
            format!("Cannot read {}. Give --tls-key a file of PEM with no passphrase", self.key.display())
        })?;
        let config =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(certificates, key)
                .context(
                    "Cannot use --tls-cert with --tls-key. The first certificate must be the key's own",
                )?;
        Ok(Arc::new(config).into())
    }
}
