//! Finds out what the client speaks, and sets up both sides of the connection to match.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use rustls::server::Acceptor;
use stockade_policy::Host;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::time::timeout;
use tokio_rustls::{LazyConfigAcceptor, TlsConnector};

use super::Inspected;
use super::exchange::Exchange;
use crate::relay;

/// For a client to say something, and for each handshake.
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
/// rustls alone would read 4 KiB at a time.
const READ_BYTES: usize = 128 << 10;
const TLS_HANDSHAKE: u8 = 0x16;
const HTTP_2_PREFACE: &[u8] = b"PRI ";
const HTTP_2: &[u8] = b"h2";
const HTTP_1: &[u8] = b"http/1.1";

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

type Socket = BufReader<tokio::net::TcpStream>;

pub(super) struct Sides {
    pub client: Box<dyn Stream>,
    /// The error is what each request is answered with.
    pub server: Result<Box<dyn Stream>, String>,
    pub is_http_2: bool,
    pub exchange: Exchange,
}

impl Inspected<'_> {
    pub(super) async fn connect(&self, client: TcpStream) -> io::Result<Sides> {
        let mut client = socket(client)?;
        // In some protocols the server speaks first.
        let start = timeout(HANDSHAKE_TIME, client.fill_buf()).await;
        let start = start.map_err(|_| {
            self.job.note(&super::other_protocol(self.host, self.port));
            io::ErrorKind::ConnectionAborted
        })??;
        match start.first() {
            None => Err(io::ErrorKind::UnexpectedEof.into()),
            Some(&TLS_HANDSHAKE) => self.connect_with_tls(client).await,
            Some(_) => {
                let (is_http_2, server) = (start.starts_with(HTTP_2_PREFACE), self.dial());
                let is_private = matches!(server, Ok((_, true)));
                let server =
                    server.map(|(server, _)| Box::new(server) as _).map_err(|error| self.unreachable(&error));
                Ok(Sides {
                    client: Box::new(client),
                    server,
                    is_http_2,
                    exchange: Exchange::new(self, false, is_private),
                })
            }
        }
    }

    /// The server chooses among the protocols that the client offers.
    async fn connect_with_tls(&self, client: Socket) -> io::Result<Sides> {
        let start = timeout(HANDSHAKE_TIME, LazyConfigAcceptor::new(Acceptor::default(), client)).await??;
        let offered =
            start.client_hello().alpn().into_iter().flatten().filter(|name| [HTTP_2, HTTP_1].contains(name));
        let offered: Vec<Vec<u8>> = offered.map(Into::into).collect();
        let server = self.dial_with_tls(offered.clone()).await;
        let chosen = match &server {
            Ok(server) => server.get_ref().1.alpn_protocol().map(Into::into),
            Err(_) => offered.last().cloned(),
        };
        let server = server.map(|server| Box::new(server) as _).map_err(|error| self.unreachable(&error));

        let mut config = self.means.authority.standing_in_for(self.host)?;
        config.alpn_protocols = Vec::from_iter(chosen.clone());
        let exchange = Exchange::new(self, true, true);
        let client = timeout(HANDSHAKE_TIME, start.into_stream(Arc::new(config))).await?;
        // The exchange has the hint for a client that has refused the certificate.
        let mut client = client.map_err(|_| io::ErrorKind::ConnectionAborted)?;
        client.get_mut().1.set_buffer_limit(Some(2 * READ_BYTES));
        Ok(Sides { client: Box::new(client), server, is_http_2: chosen.as_deref() == Some(HTTP_2), exchange })
    }

    async fn dial_with_tls(
        &self,
        protocols: Vec<Vec<u8>>,
    ) -> io::Result<tokio_rustls::client::TlsStream<Socket>> {
        let name = match self.host {
            Host::Address(address) => ServerName::from(*address),
            host => host.to_string().try_into().map_err(io::Error::other)?,
        };
        let mut config = self.means.roots.client.clone();
        config.alpn_protocols = protocols;
        timeout(HANDSHAKE_TIME, TlsConnector::from(Arc::new(config)).connect(name, self.dial()?.0)).await?
    }

    /// It blocks, which holds up only this connection. Also returns whether it stays on this machine.
    fn dial(&self) -> io::Result<(Socket, bool)> {
        if self.checked.iter().any(|address| address.ip().to_canonical().is_loopback())
            && self.job.is_published(self.port)
        {
            return Err(io::Error::other(format!(
                "port:{} would lead the request back into the sandbox",
                self.port
            )));
        }
        let proxy = self.job.proxies.for_route(self.host, self.port, self.checked);
        let server = match proxy {
            Some(proxy) => crate::proxy::tunnel(proxy, self.host, self.port)?,
            None => relay::dial(self.checked)?,
        };
        let is_local = proxy.is_none() && server.peer_addr()?.ip().to_canonical().is_loopback();
        Ok((socket(server)?, is_local))
    }

    fn unreachable(&self, error: &io::Error) -> String {
        let is_distrusted = error
            .get_ref()
            .is_some_and(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))));
        let fix = if is_distrusted {
            " If its authority is a private one, start Stockade with SSL_CERT_FILE naming that."
        } else {
            ""
        };
        let note = format!(
            "The sandbox allows {}:{}, but the host could not connect to it: {error}.{fix}",
            self.host, self.port
        );
        self.job.note(&note);
        note
    }
}

fn socket(stream: TcpStream) -> io::Result<Socket> {
    relay::tune(&stream);
    stream.set_nonblocking(true)?;
    Ok(BufReader::with_capacity(READ_BYTES, tokio::net::TcpStream::from_std(stream)?))
}
