//! Which tasks are ready, and what each step comes to.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;
use stockade_blobs::Hash;

use crate::money::Usd;
use crate::task::Task;
use crate::{Flow, Step, StepReport, StepStatus};

const MAX_ITEMS: usize = 10_000;

/// A step's position, and a task's within it.
pub type TaskPosition = (usize, usize);

enum State {
    Waiting,
    Started { reports: Vec<Option<StepReport>>, left: usize },
    Ended(Box<StepReport>),
}

pub(super) struct Graph {
    flow: Arc<Flow>,
    positions: HashMap<String, usize>,
    states: Vec<State>,
    /// A step has ended since the last look for ready ones.
    has_news: bool,
}

impl Graph {
    pub fn new(flow: Arc<Flow>) -> Self {
        let positions =
            flow.steps.iter().enumerate().map(|(position, step)| (step.name.clone(), position)).collect();
        Self { positions, states: flow.steps.iter().map(|_| State::Waiting).collect(), flow, has_news: true }
    }

    /// Each is returned once.
    pub fn take_ready(&mut self) -> Vec<(TaskPosition, Task)> {
        let (mut ready, flow) = (Vec::new(), Arc::clone(&self.flow));
        while std::mem::take(&mut self.has_news) {
            for (position, step) in flow.steps.iter().enumerate() {
                if !matches!(self.states[position], State::Waiting)
                    || step.waits_for().any(|name| self.report(name).is_none())
                {
                    continue;
                }
                match self.tasks(step) {
                    Ok(tasks) if tasks.is_empty() => self.end(position, combine(step, Vec::new())),
                    Ok(tasks) => {
                        self.states[position] =
                            State::Started { reports: vec![None; tasks.len()], left: tasks.len() };
                        ready.extend(
                            tasks.into_iter().enumerate().map(|(index, task)| ((position, index), task)),
                        );
                    }
                    Err((status, cause)) => {
                        self.end(position, StepReport::new(&step.name, status, Some(cause)))
                    }
                }
            }
        }
        ready
    }

    pub fn finish(&mut self, (position, index): TaskPosition, report: StepReport) {
        let step = &Arc::clone(&self.flow).steps[position];
        if step.each.is_none() {
            return self.end(position, report);
        }
        if let State::Started { reports, left } = &mut self.states[position] {
            (reports[index], *left) = (Some(report), *left - 1);
            if *left == 0 {
                let items = reports.drain(..).flatten().collect();
                self.end(position, combine(step, items));
            }
        }
    }

    pub fn into_reports(self) -> (Arc<Flow>, Vec<StepReport>) {
        let ended = |state| if let State::Ended(report) = state { Some(*report) } else { None };
        (self.flow, self.states.into_iter().filter_map(ended).collect())
    }

    fn end(&mut self, position: usize, report: StepReport) {
        (self.states[position], self.has_news) = (State::Ended(report.into()), true);
    }

    fn report(&self, name: &str) -> Option<&StepReport> {
        if let State::Ended(report) = &self.states[*self.positions.get(name)?] { Some(report) } else { None }
    }

    fn tasks(&self, step: &Step) -> Result<Vec<Task>, (StepStatus, String)> {
        let needed = || step.waits_for().filter_map(|name| self.report(name));
        if let Some(unmet) = needed().find(|report| report.status != StepStatus::Completed) {
            return Err((StepStatus::Skipped, format!("it needs {:?}, which did not complete", unmet.name)));
        }
        let inputs = needed().filter(|report| Some(&report.name) != step.each.as_ref());
        let inputs: BTreeMap<_, _> = inputs.map(|report| (report.name.clone(), report.value())).collect();
        let asked = (&inputs, &step.prompt, &step.system, step.output, &step.schema, &step.verify);
        // Added only where they are set, so that the digests in earlier traces still match.
        let further = [("run", step.run.as_deref()), ("image", self.flow.image_of(step))];
        let further =
            further.into_iter().filter_map(|(key, value)| Some(format!("{key} {}", Value::from(value?))));
        let asked = serde_json::to_string(&asked).unwrap_or_default() + &further.collect::<String>();
        let task = Task {
            name: step.name.clone(),
            identity: step.name.clone(),
            digest: Hash::of(asked.as_bytes()).to_string(),
            step: Arc::new(step.clone()),
            item: None,
            inputs: Arc::new(inputs),
        };
        let Some(source) = step.each.as_ref().and_then(|name| self.report(name)) else {
            return Ok(vec![task]);
        };
        let items = source.data.as_array().filter(|items| items.len() <= MAX_ITEMS).ok_or_else(|| {
            let found = source.data.to_string();
            (
                StepStatus::Failed,
                format!(
                    "`each` takes an array of up to 10,000 items, and {:?} gave {found:.100}",
                    source.name
                ),
            )
        })?;
        let mut seen = HashMap::new();
        let for_item = |(index, item): (usize, &Value)| {
            let hash = Hash::of(item.to_string().as_bytes());
            let repeats = seen.entry(hash).and_modify(|repeats| *repeats += 1).or_insert(0);
            let (name, identity) =
                (format!("{}[{index}]", step.name), format!("{}[{hash}.{repeats}]", step.name));
            Task { name, identity, item: Some(item.clone()), ..task.clone() }
        };
        Ok(items.iter().enumerate().map(for_item).collect())
    }
}

fn combine(step: &Step, items: Vec<StepReport>) -> StepReport {
    let mut report = StepReport::new(&step.name, StepStatus::Completed, None);
    let unfinished: Vec<&StepReport> =
        items.iter().filter(|item| item.status != StepStatus::Completed).collect();
    if let Some(StepReport { name, error, .. }) = unfinished.first() {
        let cause = error.as_deref().unwrap_or_default();
        report.fail(format!(
            "{} of {} items did not complete. {name}: {cause}",
            unfinished.len(),
            items.len()
        ));
    }
    let join = |part: fn(&StepReport) -> &str| items.iter().map(part).collect::<Vec<_>>().join("\n\n");
    (report.result, report.conclusion) = (join(|item| &item.result), join(|item| &item.conclusion));
    let value = |item: &StepReport| if step.gives_json() { item.data.clone() } else { item.value() };
    report.data = items.iter().map(value).collect();
    report.cost_usd = items.iter().fold(Usd::ZERO, |sum, item| sum + Usd::of(item.cost_usd)).dollars();
    items.iter().for_each(|item| report.usage += item.usage);
    StepReport { items, ..report }
}
