//! A server's response, with any echo of a secret masked.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Response};
use tokio::time::{Sleep, sleep};

use super::echo::EchoMask;

/// For the rest of a word, in a body that does not say its length.
const PATIENCE: Duration = Duration::from_millis(100);

pub(super) fn masked(mut response: Response<Incoming>, mask: &EchoMask) -> Response<MaskedBody> {
    if response
        .extensions()
        .get::<ReasonPhrase>()
        .is_some_and(|phrase| mask.whole(phrase.as_bytes()).is_some())
    {
        response.extensions_mut().remove::<ReasonPhrase>();
    }
    mask_headers(mask, response.headers_mut());
    let is_grpc = response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
    response.map(|body| MaskedBody { body, mask: mask.clone(), is_grpc, waiting: None, trailers: None })
}

fn mask_headers(mask: &EchoMask, headers: &mut HeaderMap) {
    for value in headers.values_mut() {
        if let Some(masked) = mask.whole(value.as_bytes()) {
            *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static("*"));
        }
    }
}

pub(super) struct MaskedBody {
    body: Incoming,
    mask: EchoMask,
    /// Its messages end in any byte, and the next may wait for an answer. So nothing is held back.
    is_grpc: bool,
    waiting: Option<Pin<Box<Sleep>>>,
    /// They wait for what the mask has held back.
    trailers: Option<HeaderMap>,
}

impl Body for MaskedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { body, mask, is_grpc, waiting, trailers } = &mut *self;
        while trailers.is_none() {
            let Poll::Ready(frame) = Pin::new(&mut *body).poll_frame(context) else {
                if mask.held() == 0 || body.size_hint().exact().is_some() {
                    return Poll::Pending;
                }
                ready!(waiting.get_or_insert_with(|| Box::pin(sleep(PATIENCE))).as_mut().poll(context));
                return Poll::Ready(Some(Ok(Frame::data(mask.release()))));
            };
            *waiting = None;
            match frame.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => match mask.feed(data, !*is_grpc && !body.is_end_stream()) {
                    masked if masked.is_empty() => {}
                    masked => return Poll::Ready(Some(Ok(Frame::data(masked)))),
                },
                Some(Err(frame)) => *trailers = frame.into_trailers().ok(),
                None => break,
            }
        }
        let rest = Some(mask.release()).filter(|rest| !rest.is_empty()).map(Frame::data);
        trailers.iter_mut().for_each(|trailers| mask_headers(mask, trailers));
        Poll::Ready(rest.or_else(|| trailers.take().map(Frame::trailers)).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && self.mask.held() == 0 && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.body
            .size_hint()
            .exact()
            .map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + self.mask.held() as u64))
    }
}
