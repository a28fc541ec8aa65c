//! The forms that an operation's input and output take. Each is read or written here, and described beside that.

use std::net::TcpStream;

use axum::body::Bytes;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use stockade_api::v1::{Event, Problem};
use stockade_api::{ErrorCode, Refusal, check_json_size};

use super::call::Call;
use super::document::Operation;
use crate::limits::{MAX_INPUT_BYTES, MAX_MESSAGE_BYTES};

pub(super) const JSON: &str = "application/json";
pub(super) const JSON_LINES: &str = "application/x-ndjson";
pub(super) const BYTES: &str = "application/octet-stream";

pub(super) trait Input: Sized + 'static {
    const WHOLE_BODY: Option<usize> = Some(0);
    fn read(call: &mut Call) -> Result<Self, Problem>;
    fn describe(operation: &mut Operation<'_>);
}

pub(super) trait Output: 'static {
    fn into_answer(self) -> Result<Answer, Problem>;
    fn describe(operation: &mut Operation<'_>);
}

pub(super) enum Answer {
    Json(Vec<u8>),
    /// The operation has sent it as it went.
    Streamed,
    Tunnel(TcpStream),
}

pub(super) struct Query<T>(pub T);
pub(super) struct Json<T>(pub T);
/// A query, and a body that is read whole.
pub(super) struct WithBytes<T>(pub T, pub Bytes);
/// A query, and a body that the operation takes with [`Call::upload`].
pub(super) struct Upload<T>(pub T);
/// It was sent with [`Call::emit`].
pub(super) struct Events;
/// It was sent with [`Call::send_bytes`].
pub(super) struct Download;
pub(super) struct Tunnel(pub TcpStream);

fn binary() -> Value {
    json!({"type": "string", "format": "binary"})
}

impl Input for () {
    fn read(call: &mut Call) -> Result<Self, Problem> {
        match call.uri.query().filter(|query| !query.is_empty()) {
            Some(_) => {
                Err(Refusal::invalid("This route takes no query. /v1/openapi.json says what each takes.")
                    .into())
            }
            None => Ok(()),
        }
    }

    fn describe(_: &mut Operation<'_>) {}
}

impl<T: DeserializeOwned + JsonSchema + 'static> Input for Query<T> {
    fn read(call: &mut Call) -> Result<Self, Problem> {
        // Otherwise a path with such bytes would name another file.
        if percent_encoding::percent_decode_str(call.uri.query().unwrap_or_default()).decode_utf8().is_err() {
            return Err(Refusal::invalid(
                "The query is not UTF-8. Use a command for a file with such a name.",
            )
            .into());
        }
        let query = axum::extract::Query::try_from_uri(&call.uri);
        Ok(Self(query.map_err(|error| Refusal::invalid(format!("{:.500}.", error.body_text())))?.0))
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.takes_query::<T>();
    }
}

impl<T: DeserializeOwned + JsonSchema + 'static> Input for Json<T> {
    const WHOLE_BODY: Option<usize> = Some(MAX_MESSAGE_BYTES);

    fn read(call: &mut Call) -> Result<Self, Problem> {
        <()>::read(call)?;
        check_json_size(&call.whole_body)?;
        let unusable = |error: &dyn std::fmt::Display| {
            Refusal::invalid(format!(
                "The body is not the JSON object that /v1/openapi.json describes: {:.500}.",
                error.to_string()
            ))
        };
        let json = if call.whole_body.is_empty() { b"{}" } else { &call.whole_body[..] };
        let object: Map<String, Value> = serde_json::from_slice(json).map_err(|error| unusable(&error))?;
        Ok(Self(serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| unusable(&error))?))
    }

    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.input_schema::<T>();
        operation.takes_body(JSON, schema);
    }
}

impl<T: DeserializeOwned + JsonSchema + 'static> Input for WithBytes<T> {
    const WHOLE_BODY: Option<usize> = Some(MAX_INPUT_BYTES);

    fn read(call: &mut Call) -> Result<Self, Problem> {
        Ok(Self(Query::read(call)?.0, call.whole_body.clone()))
    }

    fn describe(operation: &mut Operation<'_>) {
        Upload::<T>::describe(operation);
    }
}

impl<T: DeserializeOwned + JsonSchema + 'static> Input for Upload<T> {
    const WHOLE_BODY: Option<usize> = None;

    fn read(call: &mut Call) -> Result<Self, Problem> {
        Ok(Self(Query::read(call)?.0))
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.takes_query::<T>();
        operation.takes_body(BYTES, binary());
    }
}

impl<T: Serialize + JsonSchema + 'static> Output for Json<T> {
    fn into_answer(self) -> Result<Answer, Problem> {
        let unwritten = |error| {
            Problem::new(
                ErrorCode::Unconfirmed,
                format!("It was done, and its result cannot be sent: {error}."),
            )
        };
        serde_json::to_vec(&self.0).map(Answer::Json).map_err(unwritten)
    }

    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.output_schema::<T>();
        operation.answers(200, "It was done.", Some((JSON, schema)));
    }
}

impl Output for Events {
    fn into_answer(self) -> Result<Answer, Problem> {
        Ok(Answer::Streamed)
    }

    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.output_schema::<Event>();
        let meaning = "A stream with one such object on each line. An empty line comes every five seconds.";
        operation.answers(200, meaning, Some((JSON_LINES, schema)));
    }
}

impl Output for Download {
    fn into_answer(self) -> Result<Answer, Problem> {
        Ok(Answer::Streamed)
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.answers(
            200,
            "The bytes, in chunks. Without the last chunk, they were cut off.",
            Some((BYTES, binary())),
        );
    }
}

impl Output for Tunnel {
    fn into_answer(self) -> Result<Answer, Problem> {
        Ok(Answer::Tunnel(self.0))
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.answers(101, "From here on the connection carries the port's own bytes, both ways.", None);
    }
}
