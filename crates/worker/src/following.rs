//! `flow status` and `flow stop`: waits for a run's end, and says what holds it up.

use std::time::{Duration, Instant};

use stockade_api::{ErrorCode, Refusal};
use stockade_fleet::Follower;
use stockade_flow::FlowReport;
use stockade_flow::fleet::Audience;
use stockade_flow::parts::{Submission, open_run, read_run};
use stockade_toolbox::Toolbox;

use crate::client::{self, Sighting, Temporal};

/// How often the display is brought up to date. The run's end is heard of at once.
const REFRESH: Duration = Duration::from_secs(1);
/// Asking for a queue's workers is dear for Temporal.
const BETWEEN_ROLL_CALLS: Duration = Duration::from_secs(15);

pub fn follow(toolbox: &Toolbox, run: &str, audience: Audience) -> Result<Option<FlowReport>, Refusal> {
    let Audience { listener, notify, control, stops_run } = audience;
    let past = read_run(toolbox, run)?;
    let Some((submission, _)) = past.submission else { return Ok(past.collected) };
    let untouched =
        |refusal: Refusal| Refusal::new(refusal.code, format!("{refusal} The run {run} is as it was."));
    let temporal = Temporal::connect(&client::runtime()?).map_err(untouched)?;
    if stops_run {
        temporal.cancel(&submission).map_err(untouched)?;
    }
    let (mut listener, mut follower, mut told, mut roll_call) =
        (Some(listener), None::<Follower>, None, RollCall::default());
    while !control.is_interrupted() {
        if follower.is_none() {
            match open_run(toolbox, None, true, Some(run)) {
                // Another process follows it, and is going to collect it.
                Err(refusal) if refusal.code == ErrorCode::Conflict => {}
                opened => {
                    let (mut trace, past) = opened?;
                    let Some(submitted) = past.submission else { return Ok(past.collected) };
                    trace.listener = listener.take();
                    follower = Some(Follower::new(toolbox, trace, submitted)?);
                }
            }
        }
        let end = match temporal.look_at(&submission) {
            Ok(Sighting::Running { progress, lacks_worker }) => {
                let lacks_worker = lacks_worker || roll_call.finds_none(&temporal, &submission);
                let caught_up = follower.as_mut().map_or(Ok(()), |follower| follower.catch_up(progress.head));
                match (caught_up, progress.trouble) {
                    (Err(refusal), _) if refusal.code != ErrorCode::StoreUnavailable => return Err(refusal),
                    (Err(refusal), _) => Err(refusal.message),
                    _ if lacks_worker && stops_run => {
                        let message = format!(
                            "{} The run is NOT known to have stopped. It ends as soon as a worker hears of this.",
                            temporal.no_worker(&submission.queue)
                        );
                        return Err(Refusal::new(ErrorCode::Unconfirmed, message));
                    }
                    _ if lacks_worker => Err(temporal.no_worker(&submission.queue)),
                    (_, Some(trouble)) => Err(trouble),
                    _ => Ok(None),
                }
            }
            Ok(Sighting::Ended(progress, cause)) => Ok(Some((progress.head, cause))),
            Ok(Sighting::Unknown) if temporal.address != submission.engine => {
                let message = format!(
                    "The run {run} went to Temporal at {}, and this is {}. Set the TEMPORAL_ variables as they were.",
                    submission.engine, temporal.address
                );
                return Err(Refusal::new(ErrorCode::InvalidConfig, message));
            }
            Ok(Sighting::Unknown) => {
                let head = follower.as_ref().map(Follower::saved_head).transpose()?.flatten();
                Ok(Some((head, "Temporal has no record of its workflow".into())))
            }
            Err(refusal) if stops_run => {
                let message =
                    format!("{refusal} The run has been told to stop, and is NOT known to have ended.");
                return Err(Refusal::new(ErrorCode::Unconfirmed, message));
            }
            Err(refusal) => Err(refusal.message),
        };
        match end {
            Ok(Some((head, cause))) => match follower.take() {
                Some(follower) => {
                    return follower.collect(head, cause.trim_end_matches('.')).map(Some).map_err(
                        |refusal| {
                            Refusal::new(
                                refusal.code,
                                format!(
                                    "{refusal} Nothing is lost: `{} flow status {run}` tries again.",
                                    toolbox.command()
                                ),
                            )
                        },
                    );
                }
                None => continue,
            },
            Ok(None) => told.take().iter().for_each(|_| notify("The run goes on.")),
            Err(trouble) if told.as_ref().is_none_or(|told: &String| !is_alike(told, &trouble)) => {
                notify(&format!("{trouble} The run waits."));
                told = Some(trouble);
            }
            Err(_) => {}
        }
        temporal.await_end(&submission, REFRESH);
    }
    Ok(None)
}

/// The details of one failure vary from try to try.
fn is_alike(one: &str, other: &str) -> bool {
    one.split(": ").next() == other.split(": ").next()
}

#[derive(Default)]
struct RollCall(Option<(Instant, bool)>);

impl RollCall {
    fn finds_none(&mut self, temporal: &Temporal, submission: &Submission) -> bool {
        self.0.take_if(|(time, found_none)| *found_none || time.elapsed() > BETWEEN_ROLL_CALLS);
        self.0.get_or_insert_with(|| (Instant::now(), temporal.has_worker(&submission.queue) == Ok(false))).1
    }
}
