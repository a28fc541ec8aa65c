//! What each try of a task may have spent, kept where it outlasts the worker.
//!
//! Before a request is sent, its worker makes a mark with the most that the try can have cost by its end. Marks are never
//! replaced, so one that arrives late cannot hide a newer one.

use std::collections::BTreeMap;

use stockade_api::Refusal;
use stockade_flow::parts::Usd;

use crate::exchange::{Exchange, ObjectId};

/// The marks of one assignment.
#[derive(Default)]
pub(crate) struct Marks {
    /// For each try, the number of its latest mark and that mark's amount.
    amounts: BTreeMap<u32, (u64, Usd)>,
    /// Of a try that has come to its end, whether or not the workflow has heard of that.
    pub outcome: Option<ObjectId>,
}

impl Marks {
    pub fn read(exchange: &Exchange, assignment: u64) -> Result<Self, Refusal> {
        let mut marks = Self::default();
        exchange.marks(&assignment.to_string())?.iter().for_each(|name| _ = marks.add(name));
        Ok(marks)
    }

    fn add(&mut self, name: &str) -> Option<()> {
        match name.split('.').collect::<Vec<_>>()[..] {
            ["outcome", hash, size] => self.outcome = Some((hash.parse().ok()?, size.parse().ok()?)),
            [attempt, number, amount] => {
                let mark = (number.parse().ok()?, Usd(amount.parse().ok()?));
                let latest = self.amounts.entry(attempt.parse().ok()?).or_default();
                *latest = mark.max(*latest);
            }
            _ => {}
        }
        Some(())
    }

    /// Of all tries but that one.
    pub fn spent_beside(&self, attempt: Option<u32>) -> Usd {
        let others = self.amounts.iter().filter(|(own, _)| Some(**own) != attempt);
        others.fold(Usd::ZERO, |sum, (_, (_, amount))| sum + *amount)
    }
}

/// `number` grows with each mark of the try.
pub(crate) fn mark_amount(
    exchange: &Exchange,
    assignment: u64,
    attempt: u32,
    number: u64,
    amount: Usd,
) -> Result<(), Refusal> {
    exchange.mark(&assignment.to_string(), &format!("{attempt}.{number}.{}", amount.0))
}

pub(crate) fn mark_outcome(
    exchange: &Exchange,
    assignment: u64,
    (hash, size): ObjectId,
) -> Result<(), Refusal> {
    exchange.mark(&assignment.to_string(), &format!("outcome.{hash}.{size}"))
}

#[test]
fn each_try_counts_at_its_latest_mark() {
    let mut marks = Marks::default();
    ["1.10.500", "1.9.900", "2.1.30", "3.1.4", "stray", "x.y.z"].iter().for_each(|name| _ = marks.add(name));
    assert_eq!([None, Some(3)].map(|attempt| marks.spent_beside(attempt)), [Usd(534), Usd(530)]);
}
