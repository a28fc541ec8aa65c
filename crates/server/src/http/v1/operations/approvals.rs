use stockade_api::ErrorCode;
use stockade_api::v1::{Answered, Decision, Problem};
use stockade_toolbox::{Answer, Approval, answer_question, open_questions};

use crate::http::v1::call::Call;
use crate::http::v1::shapes::Json;

pub(super) fn describe(call: &mut Call, (): ()) -> Result<Json<Approval>, Problem> {
    let id: String = call.parameter("approval_id")?;
    let mut all = open_questions(&call.api.sessions.toolbox)?.into_iter().map(|question| question.approval);
    all.find(|approval| approval.approval_id == id).map(Json).ok_or_else(|| {
        Problem::new(
            ErrorCode::NotFound,
            format!("No request waits under the id {id:.80?}: it has been answered, or has lapsed."),
        )
    })
}

pub(super) fn answer(call: &mut Call, Json(decision): Json<Decision>) -> Result<Json<Answered>, Problem> {
    let id: String = call.parameter("approval_id")?;
    let answer = if decision.approve { Answer::Approve } else { Answer::Deny(decision.reason) };
    Ok(Json(Answered {
        text: answer_question(&call.api.sessions.toolbox, &id, answer, "callback", None)?.text,
    }))
}
