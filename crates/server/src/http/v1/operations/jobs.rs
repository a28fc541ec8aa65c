use std::num::NonZeroU16;

use axum::http::header::{CONNECTION, UPGRADE};
use serde_json::{Map, Value};
use stockade_api::v1::{Follow, InputQuery, InputResult, Problem, StartJob, TerminalSize, WaitForJob};
use stockade_api::{Refusal, ToolResult, WaitMode, WriteStdin};
use stockade_toolbox::{CallTracking, summarize, tools, v1};

use crate::http::v1::call::Call;
use crate::http::v1::shapes::{Events, Json, Query, Tunnel, WithBytes};
use crate::http::v1::streaming::TUNNEL_PROTOCOL;

type Outcome = Result<Json<ToolResult>, Problem>;

pub(super) fn start(call: &mut Call, Json(start): Json<StartJob>) -> Result<Events, Problem> {
    if start.stop_on_disconnect {
        call.cancel_on_disconnect();
    }
    let (session, key) = (call.session()?, call.key.clone());
    call.emit(|control, emit| v1::start_job(&session, start, key, control, emit)).map(|()| Events)
}

pub(super) fn follow(call: &mut Call, Query(follow): Query<Follow>) -> Result<Events, Problem> {
    let (session, id) = (call.session()?, call.parameter("job_id")?);
    call.emit(|control, emit| v1::follow_job(&session, id, follow, control, emit)).map(|()| Events)
}

pub(super) fn list(call: &mut Call, (): ()) -> Outcome {
    Ok(Json(tools::list_commands(&*call.session()?)?.into()))
}

pub(super) fn describe(call: &mut Call, (): ()) -> Outcome {
    let mut job = call.session()?.job(call.parameter("job_id")?)?;
    Ok(Json(summarize(&mut job, CallTracking::default(), true).into()))
}

pub(super) fn input(
    call: &mut Call,
    WithBytes(query, bytes): WithBytes<InputQuery>,
) -> Result<Json<InputResult>, Problem> {
    v1::send_input(&*call.session()?, call.parameter("job_id")?, (&bytes, query.eof), &call.control).map(Json)
}

pub(super) fn wait(call: &mut Call, Json(wait): Json<WaitForJob>) -> Outcome {
    let (session, mut write) = (call.session()?, WriteStdin::new(call.parameter("job_id")?));
    (write.wait.wait_for, write.wait.wait_for_port) = (wait.pattern, wait.port);
    (write.wait.yield_time_ms, write.wait.wait_mode) = (wait.timeout_ms, Some(WaitMode::Completion));
    ToolResult::from(tools::write_stdin_from(
        &session,
        write,
        [wait.stdout, wait.stderr],
        Some(&call.control),
    )?)
    .or_problem()
    .map(Json)
}

pub(super) fn resize(call: &mut Call, Json(size): Json<TerminalSize>) -> Outcome {
    v1::resize(&*call.session()?, call.parameter("job_id")?, size)?;
    describe(call, ())
}

pub(super) fn stop(call: &mut Call, (): ()) -> Outcome {
    Ok(Json(tools::stop_command(&*call.session()?, call.parameter("job_id")?)?.into()))
}

pub(super) fn connect(call: &mut Call, (): ()) -> Result<Tunnel, Problem> {
    let (session, port) = (call.session()?, call.parameter::<NonZeroU16>("port")?);
    if call.headers.get(UPGRADE).is_none_or(|protocol| protocol != TUNNEL_PROTOCOL)
        || !call.headers.contains_key(CONNECTION)
    {
        return Err(Refusal::invalid(
            "To reach a port, send the headers `Connection: upgrade` and `Upgrade: tcp`.",
        )
        .into());
    }
    v1::connect(&session, port.get(), &call.control).map(Tunnel)
}

pub(super) fn call_tool(call: &mut Call, Json(arguments): Json<Map<String, Value>>) -> Outcome {
    let (session, tool) = (call.session()?, call.parameter::<String>("tool")?);
    session.call(&tool, arguments.into(), Some(&call.control)).or_problem().map(Json)
}
