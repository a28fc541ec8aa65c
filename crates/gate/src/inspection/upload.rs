//! A request's body, which waits for the server's word if its client has asked for that.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::header::EXPECT;
use hyper::{Request, StatusCode};
use tokio::sync::Notify;

/// As long as curl waits for a server that ignores the question.
const CONTINUE_TIME: Duration = Duration::from_secs(1);

pub(super) struct Upload {
    body: Incoming,
    /// Reading the body tells the client to send it, and a server that refuses may hang up before it has come.
    go_ahead: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl Upload {
    pub fn of(request: Request<Incoming>) -> Request<Self> {
        let mut request = request.map(|body| Self { body, go_ahead: None });
        if request.headers().contains_key(EXPECT) {
            let signal = Arc::new(Notify::new());
            let heard = Arc::clone(&signal);
            hyper::ext::on_informational(&mut request, move |response| {
                if response.status() == StatusCode::CONTINUE {
                    signal.notify_one();
                }
            });
            let wait = async move { drop(tokio::time::timeout(CONTINUE_TIME, heard.notified()).await) };
            request.body_mut().go_ahead = Some(Box::pin(wait));
        }
        request
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if let Some(go_ahead) = &mut self.go_ahead {
            ready!(go_ahead.as_mut().poll(context));
            self.go_ahead = None;
        }
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
