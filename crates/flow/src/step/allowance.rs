//! The only way to the model. No request goes out unless its actor's funds cover the worst that it could cost.

use std::time::Duration;

use super::actor::Actor;
use crate::model::{Block, Client, Conversation, Failure, Remedy, Reply, Stop};
use crate::{Event, Usage};

const DEFAULT_OUTPUT: u64 = 8192;
const DEFAULT_CONTEXT: u64 = 128_000;
/// A reply capped below this could say nothing.
const LEAST_OUTPUT: u64 = 16;
const RETRIES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// Gets one reply. What had arrived of one that failed is returned too.
pub(super) fn ask(actor: &Actor, conversation: &mut Conversation) -> (Vec<Block>, Result<(), String>) {
    let mut reply = Reply::default();
    let client = actor.run.connections.client.as_ref().ok_or_else(|| "the flow has no model".to_owned());
    let outcome =
        client.and_then(|client| Allowance { actor, client }.ask_patiently(conversation, &mut reply));
    (reply.blocks, outcome)
}

struct Allowance<'a> {
    actor: &'a Actor,
    client: &'a Client,
}

impl Allowance<'_> {
    fn ask_patiently(&self, conversation: &mut Conversation, reply: &mut Reply) -> Result<(), String> {
        let context = self.client.model.context_tokens.unwrap_or(DEFAULT_CONTEXT);
        let longest = self.client.model.max_output_tokens.unwrap_or(DEFAULT_OUTPUT.min(context.div_ceil(4)));
        // Shedding spoils the cache, so it is done seldom and in bulk.
        let room = (context / 10 * 9).saturating_sub(longest);
        if conversation.likely_tokens() > room {
            self.shed(conversation, room / 2);
        }
        let (mut retries, mut first_complaint) = (0, None);
        loop {
            *reply = Reply::default();
            let (cap, sent) = self.request(conversation, longest, reply)?;
            let (cause, remedy) = match sent {
                Ok(()) => match verdict(reply, cap, longest) {
                    Err(cause) if reply.stop == Some(Stop::ContextFull) => (cause, Remedy::Shorten),
                    verdict => return verdict,
                },
                Err(failure) => (failure.cause, failure.remedy),
            };
            let asked = match remedy {
                Remedy::Shorten if self.shed(conversation, conversation.likely_tokens() / 2) => continue,
                Remedy::Shorten => {
                    return Err(format!("{cause}, and no older tool output is left to drop. Split the step"));
                }
                Remedy::Retry(asked) if retries < RETRIES => asked,
                Remedy::Retry(_) => return Err(format!("{cause}, after {RETRIES} retries")),
                Remedy::Revise(complaint)
                    if retries < RETRIES && self.client.revise(conversation, &complaint) =>
                {
                    first_complaint.get_or_insert_with(|| cause.clone());
                    Some(Duration::ZERO)
                }
                // Either complaint may be the one that says what is wrong.
                Remedy::Revise(_) => {
                    let first = first_complaint.filter(|first| *first != cause);
                    return Err(
                        cause + &first.map(|first| format!(" (at first, {first})")).unwrap_or_default()
                    );
                }
                Remedy::None => return Err(cause),
            };
            let jitter = 1.0 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 2.0;
            let pause = asked.unwrap_or(FIRST_PAUSE.mul_f64(f64::from(1 << retries) * jitter));
            if pause > self.actor.halt.time_left() {
                return Err(format!("{cause}, and the wait to retry would pass the step's timeout"));
            }
            self.actor.run.trace.note(Event::Retry {
                step: self.actor.name.clone(),
                cause,
                wait_ms: pause.as_millis() as u64,
            });
            self.actor.halt.allow(async { tokio::time::sleep(pause).await })?;
            retries += 1;
        }
    }

    fn shed(&self, conversation: &mut Conversation, target: u64) -> bool {
        let outputs = conversation.shed(target);
        if outputs > 0 {
            self.actor.run.trace.note(Event::Shed { step: self.actor.name.clone(), outputs });
        }
        outputs > 0
    }

    /// Records the worst case, so that it outlasts a crash, before anything is sent. Also returns the cap on output.
    fn request(
        &self,
        conversation: &mut Conversation,
        longest: u64,
        reply: &mut Reply,
    ) -> Result<(u64, Result<(), Failure>), String> {
        self.actor.halt.check()?;
        let (client, price, funds) =
            (self.client, self.client.model.price.unwrap_or_default(), &self.actor.funds);
        let input = price.worst_input(conversation.most_tokens(client.model.api));
        let left = funds.available(input + price.of_output(longest));
        let cap = price.output_within(left - input).min(longest);
        if input > left || cap < LEAST_OUTPUT.min(longest) {
            funds.note_shortfall();
            let (least, left) = ((input + price.of_output(LEAST_OUTPUT)).dollars(), left.dollars());
            return Err(format!(
                "it is out of budget: the next request could cost ${least:.4} or more, and ${left:.4} of its share is left"
            ));
        }
        let (step, reserved) = (self.actor.name.clone(), input + price.of_output(cap));
        let event =
            Event::Request { step: step.clone(), reserved_usd: reserved.dollars(), max_output_tokens: cap };
        let Actor { run, halt, .. } = self.actor;
        // On a worker, this waits for as long as the bucket or Temporal is away.
        let recorded = halt.off_the_clock(|| run.trace.write(event));
        recorded.map_err(|error| {
            halt.check().err().unwrap_or_else(|| format!("its spending cannot be recorded: {error}"))
        })?;

        let sent = match halt.check() {
            Ok(()) => halt
                .allow(client.send(conversation, cap, reply))
                .unwrap_or_else(|cause| Err(Failure::midway(cause))),
            Err(cause) => Err(Failure { may_be_billed: false, ..Failure::midway(cause) }),
        };
        let usage = reply.usage.unwrap_or_default();
        let reported = price.of(usage);
        let cost = match reply.usage {
            _ if reply.is_counted || sent.as_ref().is_err_and(|failure| !failure.may_be_billed) => reported,
            Some(usage) => price.of(Usage { output_tokens: cap.max(usage.output_tokens), ..usage }),
            None => reserved,
        };
        funds.charge(cost, cost - reported, usage);
        if reply.is_counted {
            conversation.note_usage(usage);
        }
        let text = reply.blocks.iter().filter_map(Block::text).collect::<Vec<_>>().join("\n\n");
        let (cost_usd, assumed_usd) = (cost.dollars(), (cost - reported).dollars());
        self.actor.run.trace.note(Event::Reply { step, cost_usd, assumed_usd, usage, text });
        Ok((cap, sent))
    }
}

fn verdict(reply: &Reply, cap: u64, longest: u64) -> Result<(), String> {
    match &reply.stop {
        Some(Stop::ToCallTools) if !reply.blocks.iter().any(Block::is_call) => {
            Err("the reply stopped to call a tool, but holds no call".into())
        }
        Some(Stop::Finished | Stop::ToCallTools) | None => Ok(()),
        Some(Stop::Refused) => Err("the model's reply was a refusal".into()),
        Some(Stop::ContextFull) => Err("the reply filled the model's context window".into()),
        Some(Stop::CutOff) if cap < longest => {
            Err(format!("the reply was cut off at {cap} tokens, all that the budget allowed"))
        }
        Some(Stop::CutOff) => {
            Err(format!("the reply was cut off at {cap} tokens. Raise the model's max_output_tokens"))
        }
        Some(Stop::Other(reason)) => Err(format!("the reply was cut off: {reason:.100}")),
    }
}
