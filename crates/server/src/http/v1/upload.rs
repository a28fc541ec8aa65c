//! A request's body, for an operation that takes it piece by piece.

use std::time::Instant;

use axum::body::{Body, BodyDataStream};
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use futures_util::StreamExt;
use sha2::{Digest, Sha256};
use stockade_api::v1::Problem;
use stockade_api::{ErrorCode, Refusal};
use tokio::runtime::Handle;

use super::keys::KEY_HEADER;
use super::streaming::TICK;
use crate::http::access::Access;
use crate::http::body::{BODY_TIMEOUT, Unread, discard};
use crate::limits::MAX_FILE_BYTES;

/// Its pieces are waited for, so it is for an operation's thread.
pub(super) struct Incoming {
    /// `None` once all has come.
    body: Option<BodyDataStream>,
    declared: u64,
    received: u64,
    /// Only for a request with a key.
    hash: Option<Sha256>,
    access: Option<Access>,
    access_checked: Instant,
}

impl Incoming {
    pub fn new(head: &Parts, body: Body) -> Self {
        let declared = head.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        Self {
            body: Some(body.into_data_stream()),
            declared: declared.unwrap_or(0),
            received: 0,
            hash: head.headers.contains_key(KEY_HEADER).then(Sha256::new),
            access: head.extensions.get().cloned(),
            access_checked: Instant::now(),
        }
    }

    /// Of the whole body, whose rest it reads.
    pub fn digest(&mut self) -> Result<String, Problem> {
        while self.next_piece()?.is_some() {}
        Ok(self.hash.take().map(|hash| hex::encode(hash.finalize())).unwrap_or_default())
    }

    pub fn next_piece(&mut self) -> Result<Option<Vec<u8>>, Problem> {
        let Some(body) = &mut self.body else { return Ok(None) };
        if self.declared.max(self.received) > MAX_FILE_BYTES {
            let message = "Nothing changed: a file may have 64 GiB at most. Send it in parts.";
            return Err(Problem::new(ErrorCode::TooLarge, message));
        }
        let piece = Handle::current().block_on(tokio::time::timeout(BODY_TIMEOUT, body.next()));
        let piece = piece
            .ok()
            .and_then(|piece| piece.transpose().ok())
            .ok_or_else(|| unread_problem(Unread::Cut, 0))?;
        if piece.is_none() || self.access_checked.elapsed() > TICK {
            self.access_checked = Instant::now();
            if self.access.as_ref().is_some_and(Access::has_lapsed) {
                let message = "Nothing changed: the token has been revoked. Ask for a new one.";
                return Err(Problem::new(ErrorCode::Unauthorized, message));
            }
        }
        match &piece {
            Some(piece) => {
                self.received += piece.len() as u64;
                self.hash.iter_mut().for_each(|hash| hash.update(piece));
            }
            None => self.body = None,
        }
        Ok(piece.map(Vec::from))
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        self.body.take().into_iter().for_each(discard);
    }
}

pub(super) fn unread_problem(unread: Unread, most: usize) -> Problem {
    match unread {
        Unread::TooLarge if most == 0 => Refusal::invalid("This route takes no body.").into(),
        Unread::TooLarge => Problem::new(
            ErrorCode::TooLarge,
            format!(
                "The body is over this route's limit of {} MiB. Send it in parts, or as a file.",
                most >> 20
            ),
        ),
        Unread::Cut | Unread::Late => Refusal::invalid(
            "Nothing changed: the body was cut short, or has stalled for 60 seconds. Send it again.",
        )
        .into(),
    }
}
