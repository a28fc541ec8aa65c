//! Money that one actor may spend. An attempt's or a sub-agent's is taken out of its parent's, so no sum can exceed the
//! step's share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Usage;
use crate::money::Usd;

/// Of an actor, and of all below it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Spending {
    pub cost: Usd,
    /// The part of `cost` that no server confirmed.
    pub assumed: Usd,
    pub usage: Usage,
    pub has_asked: bool,
    /// A request was not sent, for lack of money.
    pub fell_short: bool,
}

/// Only its own actor takes from it, one request at a time. So what is left cannot shrink during a request.
pub(super) struct Funds {
    state: Mutex<(Usd, Spending)>,
    parent: Option<Arc<Self>>,
    /// It may also have what its siblings have handed back.
    may_draw: bool,
}

impl Funds {
    pub fn new(share: Usd) -> Arc<Self> {
        Arc::new(Self { state: (share, Spending::default()).into(), parent: None, may_draw: false })
    }

    /// Takes up to `amount` for a sub-agent.
    pub fn set_aside(self: &Arc<Self>, amount: Usd) -> Arc<Self> {
        self.part(amount, false)
    }

    /// Equal parts for attempts.
    pub fn split(self: &Arc<Self>, ways: usize) -> Vec<Arc<Self>> {
        let each = self.left().split(ways);
        (0..ways).map(|_| self.part(each, true)).collect()
    }

    fn part(self: &Arc<Self>, amount: Usd, may_draw: bool) -> Arc<Self> {
        let state = (self.take(amount), Spending::default()).into();
        Arc::new(Self { state, parent: Some(Arc::clone(self)), may_draw })
    }

    pub fn left(&self) -> Usd {
        self.state().0
    }

    /// What is left, once it has drawn what it can towards `wanted`.
    pub fn available(&self, wanted: Usd) -> Usd {
        let lacking = wanted - self.left();
        let drawn = self.parent.as_ref().filter(|_| self.may_draw).map(|parent| parent.take(lacking));
        self.state().0 += drawn.unwrap_or_default();
        self.left()
    }

    pub fn charge(&self, cost: Usd, assumed: Usd, usage: Usage) {
        self.take(cost);
        self.record(&|spending| {
            spending.cost += cost;
            spending.assumed += assumed;
            spending.usage += usage;
            spending.has_asked = true;
        });
    }

    pub fn note_shortfall(&self) {
        self.record(&|spending| spending.fell_short = true);
    }

    pub fn spending(&self) -> Spending {
        self.state().1
    }

    /// For when its actor has ended.
    pub fn hand_back(&self) {
        let rest = self.take(self.left());
        self.parent.iter().for_each(|parent| parent.state().0 += rest);
    }

    fn take(&self, wanted: Usd) -> Usd {
        let left = &mut self.state().0;
        let taken = wanted.min(*left);
        *left = *left - taken;
        taken
    }

    fn record(&self, change: &dyn Fn(&mut Spending)) {
        change(&mut self.state().1);
        self.parent.iter().for_each(|parent| parent.record(change));
    }

    fn state(&self) -> MutexGuard<'_, (Usd, Spending)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[test]
fn an_attempt_gets_what_another_has_left_and_a_sub_agent_does_not() {
    let step = Funds::new(Usd::of(8.0));
    let [first, second] = &step.split(2)[..] else { panic!() };
    let helper = second.set_aside(Usd::of(1.0));
    first.charge(Usd::of(1.5), Usd::ZERO, Usage::default());
    first.hand_back();
    assert_eq!(helper.available(Usd::of(9.0)), Usd::of(1.0));
    assert_eq!(second.available(Usd::of(9.0)), Usd::of(5.5));
    helper.charge(Usd::of(0.25), Usd::ZERO, Usage::default());
    assert_eq!((step.left(), step.spending().cost), (Usd::ZERO, Usd::of(1.75)));
}
