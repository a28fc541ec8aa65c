//! One request and its response, on a connection that is looked into.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_TYPE, HeaderValue, SEC_WEBSOCKET_EXTENSIONS};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use stockade_policy::Host;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Notify;

use super::Inspected;
use super::credentials::Credentials;
use super::echo::EchoMask;
use super::request::{self, Refused};
use super::response::{self, MaskedBody};
use super::serve::Sender;
use crate::job::Job;
use crate::traffic::Traffic;

/// For a client to send the request that a server has hung up before.
const FIRST_REQUEST_TIME: Duration = Duration::from_secs(1);

type Answer = Response<Either<MaskedBody, Full<Bytes>>>;

pub(super) struct Exchange {
    job: Arc<Job>,
    host: Host,
    port: u16,
    has_tls: bool,
    /// Nobody on the way can read it: it has TLS, or stays on this machine.
    is_private: bool,
    credentials: Credentials,
    mask: EchoMask,
    is_used: Cell<bool>,
    first_request: Notify,
    /// The client's side and the server's, once they have agreed on a WebSocket.
    tunnel: Cell<Option<[OnUpgrade; 2]>>,
}

impl Exchange {
    pub fn new(
        &Inspected { job, means, host, port, .. }: &Inspected<'_>,
        has_tls: bool,
        is_private: bool,
    ) -> Self {
        let is_for_here =
            |name: &str| job.policy.requests.secrets_for(host, port).any(|wanted| wanted == name);
        let secrets = means.secrets.iter().filter(|secret| is_for_here(&secret.name)).cloned();
        let credentials = Credentials::new(secrets, means.credential_headers.clone());
        let (mask, (is_used, first_request, tunnel)) =
            (EchoMask::new(credentials.values()), Default::default());
        Self {
            job: Arc::clone(job),
            host: host.clone(),
            port,
            has_tls,
            is_private,
            credentials,
            mask,
            is_used,
            first_request,
            tunnel,
        }
    }

    /// An error cuts the client off, as the server has the gate.
    pub async fn answer(
        &self,
        request: Request<Incoming>,
        sender: Result<&Sender, &String>,
    ) -> io::Result<Answer> {
        if !self.is_used.replace(true) {
            self.first_request.notify_one();
        }
        let (mut head, body) = request.into_parts();
        let unreachable =
            |problem: &String| Refused { status: StatusCode::BAD_GATEWAY, ..Refused::forbidden(problem) };
        let sender = sender.map_err(unreachable).and_then(|sender| self.prepare(&mut head).map(|()| sender));
        // One that is never answered, or that its client gives up, has been sent all the same.
        let mut audited = Audited {
            exchange: self,
            method: head.method.clone(),
            path: head.uri.path().into(),
            status: None,
        };
        let answer = match sender {
            Ok(sender) => self.pass_on(head, body, sender).await?,
            Err(refused) => self.refuse(refused),
        };
        audited.status = Some(answer.status().as_u16());
        Ok(answer)
    }

    fn prepare(&self, head: &mut Parts) -> Result<(), Refused> {
        if !self.job.is_open() {
            return Err(Refused::forbidden("The job that opened this connection has ended."));
        }
        request::check_destination(head, &self.host, self.port)?;
        let unfit = |header| {
            Refused::forbidden(format!(
                "The secret has a line break or the like, and cannot stand in the header {header}."
            ))
        };
        let uses_secret = self.credentials.add(&mut head.headers).map_err(unfit)?;
        if let Some(name) = (!uses_secret).then(|| self.credentials.left_in(&head.headers)).flatten() {
            self.job.note(&format!("The gate adds no secret in the header {name}. The configuration's credential_headers can name it."));
        }
        request::apply_rules(head, &self.job.policy.requests, (&self.host, self.port), uses_secret)?;
        if uses_secret && !self.is_private {
            return Err(Refused::forbidden(format!("A secret goes to {} only over HTTPS.", self.host)));
        }
        if uses_secret {
            // An echo that is compressed could not be seen.
            head.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            head.headers.remove(SEC_WEBSOCKET_EXTENSIONS);
        }
        Ok(())
    }

    async fn pass_on(&self, mut head: Parts, body: Incoming, sender: &Sender) -> io::Result<Answer> {
        let upgrade = head.extensions.remove::<OnUpgrade>().filter(|_| request::wants_websocket(&head));
        let (mut head, body) = sender.send(Request::from_parts(head, body)).await?.into_parts();
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            let sides =
                upgrade.zip(head.extensions.remove::<OnUpgrade>()).ok_or(io::ErrorKind::InvalidData)?;
            self.tunnel.set(Some(sides.into()));
        }
        Ok(response::masked(Response::from_parts(head, body), &self.mask).map(Either::Left))
    }

    fn refuse(&self, Refused { status, reason, permission }: Refused) -> Answer {
        match permission {
            Some(permission) => self.job.refuse_request(permission),
            None if status == StatusCode::FORBIDDEN => {
                self.job.note(&format!("The gate refused a request to {}. {reason}", self.host))
            }
            None => {}
        }
        let mut answer = Response::new(Either::Right(format!("stockade: {reason}\n").into()));
        *answer.status_mut() = status;
        // The server may be there for the next connection.
        if status == StatusCode::BAD_GATEWAY {
            answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        answer
    }

    pub fn note_other_protocol(&self) {
        if !self.is_used.replace(true) {
            self.job.note(&super::other_protocol(&self.host, self.port));
        }
    }

    /// A client that is hung up on before its first request would not know that it may try again.
    pub async fn await_first_request(&self) {
        if !self.is_used.get() {
            let _ = tokio::time::timeout(FIRST_REQUEST_TIME, self.first_request.notified()).await;
        }
    }

    /// Relays a WebSocket, if there is one, until both directions have ended.
    pub async fn finish_tunnel(&self) {
        let Some([client, server]) = self.tunnel.take() else { return };
        let (Ok(client), Ok(server)) = (client.await, server.await) else { return };
        let [(mut from_client, mut to_client), (mut from_server, mut to_server)] =
            [client, server].map(|side| tokio::io::split(TokioIo::new(side)));
        let outward =
            async { tokio::io::copy(&mut from_client, &mut to_server).await.and(to_server.shutdown().await) };
        let inward = async {
            let (mut mask, mut buffer) = (self.mask.clone(), vec![0; 64 << 10]);
            while let length @ 1.. = from_server.read(&mut buffer).await? {
                to_client.write_all(&mask.feed(Bytes::copy_from_slice(&buffer[..length]), false)).await?;
                to_client.flush().await?;
            }
            to_client.shutdown().await
        };
        let _ = tokio::try_join!(outward, inward);
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.has_tls && !self.is_used.get() {
            self.job.note_distrust(&self.host);
        }
    }
}

/// Records a request once it has its answer, or will get none.
struct Audited<'a> {
    exchange: &'a Exchange,
    method: hyper::Method,
    path: String,
    status: Option<u16>,
}

impl Drop for Audited<'_> {
    fn drop(&mut self) {
        let Exchange { job, host, port, .. } = self.exchange;
        let (method, path) = (self.method.to_string(), std::mem::take(&mut self.path));
        job.traffic.add(Traffic::Request {
            host: host.to_string(),
            port: *port,
            method,
            path,
            status: self.status,
        });
    }
}
