use stockade_api::v1::{ChangeQuery, DiffQuery, Problem, Undo};
use stockade_api::{ErrorCode, ListChanges, ToolResult};
use stockade_toolbox::{diff_changes, tools};

use crate::http::v1::call::Call;
use crate::http::v1::shapes::{Download, Json, Query};

/// The most that the tool takes.
const BUDGET: u64 = 16_384;

pub(super) fn list(call: &mut Call, Query(query): Query<ChangeQuery>) -> Result<Json<ToolResult>, Problem> {
    let mut wanted = ListChanges::default();
    (wanted.before, wanted.max_output_tokens) = (query.before, Some(BUDGET));
    Ok(Json(tools::list_changes(&*call.session()?, wanted)?.into()))
}

pub(super) fn diff(call: &mut Call, Query(query): Query<DiffQuery>) -> Result<Download, Problem> {
    let session = call.session()?;
    let made = diff_changes(&session, query.selection()?, query.path.as_deref(), true, &mut |part| {
        call.send_bytes(part.into())
    })?;
    // After the patch, where `git apply` passes over it. It also begins the response for an empty one.
    let notes = made.notes.iter().map(|note| format!("# stockade: {note}\n")).collect::<String>();
    let sent = made.written.and_then(|()| call.send_bytes(notes.into()));
    sent.map(|()| Download)
        .map_err(|error| Problem::new(ErrorCode::Internal, format!("The patch could not be sent: {error}.")))
}

pub(super) fn undo(call: &mut Call, Json(undo): Json<Undo>) -> Result<Json<ToolResult>, Problem> {
    ToolResult::from(tools::undo_changes(&*call.session()?, undo.selection()?, Some(&call.control))?)
        .or_problem()
        .map(Json)
}
