//! Reading a request's body, or not.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use futures_util::StreamExt;

/// For a body that is read whole, and for each piece of a file.
pub(super) const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) enum Unread {
    TooLarge,
    Cut,
    Late,
}

pub(super) async fn read_whole(body: Body, most: usize) -> Result<Vec<u8>, Unread> {
    let (declared, mut chunks) = (body.size_hint().lower(), body.into_data_stream());
    let read = async {
        let (mut bytes, mut is_too_large) = (Vec::new(), declared > most as u64);
        while !is_too_large && let Some(chunk) = chunks.next().await {
            bytes.extend_from_slice(&chunk.map_err(|_| Unread::Cut)?);
            is_too_large = bytes.len() > most;
        }
        if !is_too_large {
            return Ok(bytes);
        }
        discard(chunks);
        Err(Unread::TooLarge)
    };
    tokio::time::timeout(BODY_TIMEOUT, read).await.unwrap_or(Err(Unread::Late))
}

/// Reads on for a while and drops it, since a client that is still sending cannot hear a refusal.
pub(super) fn discard(mut body: BodyDataStream) {
    tokio::spawn(tokio::time::timeout(Duration::from_secs(5), async move {
        while let Some(Ok(_)) = body.next().await {}
    }));
}
