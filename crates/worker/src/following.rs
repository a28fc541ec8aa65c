//! `flow status` and `flow stop`: waits for a run's end, and says what holds it up.

use std::time::{Duration, Instant};

use stockade_api::{ErrorCode, Refusal};
use stockade_fleet::{Follower, ObjectId};
use stockade_flow::FlowReport;
use stockade_flow::fleet::Audience;
use stockade_flow::parts::{Submission, open_run, read_run};
use stockade_toolbox::Toolbox;

use crate::client::{self, Sighting, Temporal};

/// How often the display is brought up to date. The run's end is heard of at once.
const REFRESH: Duration = Duration::from_secs(1);
/// Asking for a queue's workers is dear for Temporal.
const BETWEEN_ROLL_CALLS: Duration = Duration::from_secs(15);

enum Stage {
    Running,
    /// With why, in a sentence.
    HeldUp(String),
    /// With the ledger's head, and why it has ended in case that was early.
    Ended(Option<ObjectId>, String),
}

struct Watch<'a> {
    temporal: Temporal,
    submission: &'a Submission,
    stops_run: bool,
    /// When the queue's workers were last asked for, and whether there was none.
    roll_call: Option<(Instant, bool)>,
}

pub fn follow(toolbox: &Toolbox, run: &str, audience: Audience) -> Result<Option<FlowReport>, Refusal> {
    let Audience { listener, notify, control, stops_run } = audience;
    let past = read_run(toolbox, run)?;
    let Some((submission, _)) = past.submission else { return Ok(past.collected) };
    let untouched = |refusal| with_advice(refusal, &format!("The run {run} is as it was."));
    let temporal = Temporal::connect(&client::runtime()?).map_err(untouched)?;
    if stops_run {
        temporal.cancel(&submission).map_err(untouched)?;
    }
    let mut watch = Watch { temporal, submission: &submission, stops_run, roll_call: None };
    let (mut listener, mut follower, mut told) = (Some(listener), None::<Follower>, None::<String>);
    while !control.is_interrupted() {
        if follower.is_none() {
            match open_run(toolbox, None, true, Some(run)) {
                // Another process follows it, and is going to collect it.
                Err(refusal) if refusal.code == ErrorCode::Conflict => {}
                opened => {
                    let (mut trace, past) = opened?;
                    let Some(submitted) = past.submission else { return Ok(past.collected) };
                    if submitted.0 != submission {
                        return Err(Refusal::new(
                            ErrorCode::Conflict,
                            format!("The run {run} has been resumed meanwhile. Ask again."),
                        ));
                    }
                    trace.listener = listener.take();
                    follower = Some(Follower::new(toolbox, trace, submitted)?);
                }
            }
        }
        let news = match (watch.look(follower.as_mut())?, follower.take()) {
            (Stage::Ended(head, cause), Some(follower)) => {
                let again =
                    format!("Nothing is lost: `{} flow status {run}` tries again.", toolbox.command());
                return follower
                    .collect(head, cause.trim_end_matches('.'))
                    .map(Some)
                    .map_err(|refusal| with_advice(refusal, &again));
            }
            (Stage::Ended(..), None) => {
                Some("The run has ended. Another process follows it, and is to collect it.".into())
            }
            (stage, kept) => {
                follower = kept;
                if let Stage::HeldUp(trouble) = stage { Some(trouble + " The run waits.") } else { None }
            }
        };
        match (&told, &news) {
            (Some(told), Some(news)) if is_alike(told, news) => {}
            (_, Some(news)) => notify(news),
            (Some(_), None) => notify("The run goes on."),
            (None, None) => {}
        }
        told = news;
        watch.temporal.await_end(&submission, REFRESH);
    }
    Ok(None)
}

impl Watch<'_> {
    /// Also brings the follower up to date.
    fn look(&mut self, follower: Option<&mut Follower>) -> Result<Stage, Refusal> {
        let (progress, lacks_worker) = match self.temporal.look_at(self.submission) {
            Ok(Sighting::Running { progress, lacks_worker }) => {
                (progress, lacks_worker || self.finds_no_worker())
            }
            Ok(Sighting::Ended(progress, cause)) => return Ok(Stage::Ended(progress.head, cause)),
            Ok(Sighting::Unknown) if self.temporal.address != self.submission.engine => {
                let message = format!(
                    "The run went to Temporal at {}, and this is {}. Set the TEMPORAL_ variables as they were.",
                    self.submission.engine, self.temporal.address
                );
                return Err(Refusal::new(ErrorCode::InvalidConfig, message));
            }
            Ok(Sighting::Unknown) => {
                let head = follower.map(|follower| follower.saved_head()).transpose()?.flatten();
                return Ok(Stage::Ended(head, "Temporal has no record of its workflow".into()));
            }
            Err(refusal) => return self.out_of_reach(refusal.message),
        };
        match follower.map_or(Ok(()), |follower| follower.catch_up(progress.head)) {
            Err(refusal) if refusal.code == ErrorCode::StoreUnavailable => Ok(Stage::HeldUp(refusal.message)),
            Err(refusal) => Err(refusal),
            Ok(()) if lacks_worker => self.out_of_reach(self.temporal.no_worker(&self.submission.queue)),
            Ok(()) => Ok(progress.trouble.map_or(Stage::Running, Stage::HeldUp)),
        }
    }

    /// A stop must not hang, nor be taken for done.
    fn out_of_reach(&self, cause: String) -> Result<Stage, Refusal> {
        let message = format!(
            "{cause} The run is NOT known to have stopped. It ends as soon as a worker hears of this."
        );
        if self.stops_run {
            Err(Refusal::new(ErrorCode::Unconfirmed, message))
        } else {
            Ok(Stage::HeldUp(cause))
        }
    }

    fn finds_no_worker(&mut self) -> bool {
        self.roll_call.take_if(|(time, found_none)| *found_none || time.elapsed() > BETWEEN_ROLL_CALLS);
        let ask = || (Instant::now(), self.temporal.has_worker(&self.submission.queue) == Ok(false));
        self.roll_call.get_or_insert_with(ask).1
    }
}

fn with_advice(refusal: Refusal, advice: &str) -> Refusal {
    Refusal::new(refusal.code, format!("{refusal} {advice}"))
}

/// The details of one failure vary from try to try.
fn is_alike(one: &str, other: &str) -> bool {
    one.split(": ").next() == other.split(": ").next()
}
