//! One operation of the API: where it is, what does it, and what its types say of it.

use axum::http::Method;
use axum::routing::MethodFilter;
use stockade_api::v1::Problem;

use super::call::Call;
use super::document::Operation;
use super::shapes::{Answer, Input, Output};

type Run = dyn Fn(&mut Call) -> Result<Answer, Problem> + Send + Sync;

pub(super) struct Route {
    pub method: Method,
    pub below_root: String,
    /// For clients that are generated from the document.
    pub id: &'static str,
    pub summary: &'static str,
    pub is_for_person: bool,
    pub ends_session: bool,
    pub keys: Keys,
    /// Up to how many bytes of its body are read before it begins. `None` leaves the body to it.
    pub whole_body: Option<usize>,
    pub describe: fn(&mut Operation<'_>),
    pub run: Box<Run>,
}

/// What an `Idempotency-Key` does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keys {
    /// The operation changes nothing, so a repeat does no harm.
    Needless,
    /// The answer is stored, and a repeat gets that.
    StoredAnswer,
    /// It is the job's own key, and a repeat follows that job.
    OfJob,
}

impl Route {
    pub fn new<In: Input, Out: Output>(
        method: Method,
        below_root: impl Into<String>,
        (id, summary): (&'static str, &'static str),
        operate: fn(&mut Call, In) -> Result<Out, Problem>,
    ) -> Self {
        Self {
            keys: if method == Method::GET { Keys::Needless } else { Keys::StoredAnswer },
            method,
            below_root: below_root.into(),
            id,
            summary,
            is_for_person: false,
            ends_session: false,
            whole_body: In::WHOLE_BODY,
            describe: |operation| {
                In::describe(operation);
                Out::describe(operation);
            },
            run: Box::new(move |call| {
                let input = In::read(call)?;
                operate(call, input)?.into_answer()
            }),
        }
    }

    pub fn path(&self) -> String {
        format!("/v1{}", self.below_root)
    }

    pub fn filter(&self) -> MethodFilter {
        MethodFilter::try_from(self.method.clone()).unwrap_or(MethodFilter::GET)
    }
}
