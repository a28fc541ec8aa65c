//! The unit that is scheduled: a step, or one of its items.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::Step;

/// All that one run of a step depends on, besides the model and the files.
#[derive(Debug, Clone)]
pub struct Task {
    pub name: String,
    /// What it is known by across resumes: its name, or for an item its step and its value, wherever that stands.
    pub identity: String,
    /// Of what it asks for. Its limits are left out, so that raising one repeats no finished work.
    pub digest: String,
    pub step: Arc<Step>,
    pub item: Option<Value>,
    /// What the steps that it needs have given.
    pub inputs: Arc<BTreeMap<String, Value>>,
}

/// The task that an attempt or a sub-agent works for. Only their own brackets hold a space.
pub(crate) fn task_of(actor: &str) -> &str {
    let is_own = |&(start, _): &(usize, &str)| {
        actor[start..].split(']').next().is_some_and(|label| label.contains(' '))
    };
    &actor[..actor.match_indices('[').find(is_own).map_or(actor.len(), |(start, _)| start)]
}

pub(crate) fn is_sub_agent(actor: &str) -> bool {
    actor.contains("[agent ")
}

#[test]
fn an_actor_is_traced_to_its_task() {
    for task in ["fix", "fix it", "fix it[12]"] {
        for below in ["", "[attempt 2]", "[attempt 2][agent 1]"] {
            assert_eq!(task_of(&format!("{task}{below}")), task);
        }
    }
}
