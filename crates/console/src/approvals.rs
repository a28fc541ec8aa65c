//! The requests that wait for a person.

use axum::Json;
use axum::extract::{Path, State};
use axum::response::Response;
use serde::Serialize;
use stockade_api::printable;
use stockade_toolbox::{Answer, Question, Risk, answer_question, fields_of};

use crate::sandbox::reach_of;
use crate::state::{Outcome, Shared, reply};

#[derive(Hash, Serialize)]
pub(crate) struct Card {
    id: String,
    session: String,
    fields: Vec<(String, String)>,
    asked: u64,
    expires: u64,
    /// What should make a person look twice.
    alarms: Vec<&'static str>,
    /// The permissions that can be saved, if any can.
    grants: Option<String>,
    /// How far the rule reaches, or why none can be saved.
    rule: Result<String, String>,
}

impl Card {
    pub fn of(question: &Question) -> Self {
        let approval = &question.approval;
        let alarms = [
            (approval.risk == Risk::Destructive, "destructive: undo cannot bring it back"),
            (approval.escalate, "outside the sandbox"),
            (!approval.wide.is_empty(), "wide access"),
        ];
        Self {
            id: approval.approval_id.clone(),
            session: approval.session.clone(),
            fields: fields_of(approval),
            asked: question.asked_unix_ms(),
            expires: approval.expires_unix_ms,
            alarms: alarms.into_iter().filter_map(|(applies, alarm)| applies.then_some(alarm)).collect(),
            grants: question.savable().ok().map(|permissions| printable(&permissions.join(", "))),
            rule: question.rule.as_ref().map(reach_of).map_err(|cause| printable(cause)),
        }
    }
}

pub(crate) async fn answer(
    State(console): Shared,
    Path(id): Path<String>,
    Json(answer): Json<Answer>,
) -> Response {
    reply(move || {
        let should_save = matches!(answer, Answer::ApproveFor(_));
        let done = answer_question(&console.toolbox, &id, answer, "console", None)?;
        Ok(Outcome::new(&done.text, should_save && done.saved.is_empty()))
    })
    .await
}
