//! Reads the changes that a diff or an undo is about.

use std::fmt;
use std::ops::RangeInclusive;

use stockade_api::{ErrorCode, Refusal, Selection};
use stockade_changes::{Head, Header, Span};
use stockade_journal::{ChangeLog, Session, Uncovered};
use stockade_policy::Identity;

const MAX_NOT_COVERED: usize = 16;
const UNDO_OF: &str = "undo of ";

/// Changes that follow each other, added up. There may be none.
pub(crate) struct Selected {
    pub ids: RangeInclusive<u64>,
    pub span: Span,
    /// If it is one change.
    pub header: Option<Header>,
}

impl Selected {
    pub fn read(session: &Session, selection: Selection) -> Result<Self, Refusal> {
        let latest = || ChangeLog::of(session).latest_id();
        let ids = match selection {
            Selection::Latest => return Self::one(session, latest_by_a_call(session)?),
            Selection::One(id) => return Self::one(session, id),
            Selection::Range(first, last) => first.max(1)..=last,
            Selection::After(id) => id.saturating_add(1)..=latest()?.max(id),
        };
        if *ids.end() > latest()? {
            let message =
                format!("Change {} was not found: this session's latest is {}.", ids.end(), latest()?);
            return Err(Refusal::new(ErrorCode::NotFound, message));
        }
        match ChangeLog::of(session).span(ids.clone()) {
            Ok(span) => Ok(Self { ids, span, header: None }),
            Err(refusal) if refusal.code == ErrorCode::NotFound => {
                let oldest = ChangeLog::of(session).oldest_unbroken_id()?;
                let message = format!(
                    "The history does not reach back that far: older changes were pruned, or could not be stored. \
                     It is whole after change {}.",
                    oldest - 1
                );
                Err(Refusal::new(ErrorCode::NotFound, message))
            }
            Err(refusal) => Err(refusal),
        }
    }

    fn one(session: &Session, id: u64) -> Result<Self, Refusal> {
        let change = ChangeLog::of(session).read(id)?;
        Ok(Self { ids: id..=id, header: Some(change.header.clone()), span: change.into() })
    }

    /// The latest change can still grow, so its id does not say what a person has seen of it.
    pub fn digest(&self) -> String {
        let mut identity = Identity::new("changes", 1);
        let entries =
            self.span.differences().map(|net| serde_json::to_string(&net.entry).unwrap_or_default());
        identity.each("entry", entries).finish()
    }

    /// The ids of those that no call made, or in which someone else may have had a part.
    pub fn of_unsure_origin(&self) -> Option<String> {
        let ids: Vec<String> = self.span.of_unsure_origin.iter().map(u64::to_string).collect();
        (!ids.is_empty()).then(|| ids.join(", "))
    }

    /// It is stored with the undo, and is how a listing tells what has been undone.
    pub fn cause_of_undo(&self) -> String {
        format!("{UNDO_OF}{self}")
    }

    /// What `stockade undo` and `stockade diff` take for it.
    pub fn argument(&self) -> String {
        let (first, last) = (self.ids.start(), self.ids.end());
        if first == last { first.to_string() } else { format!("{first}..{last}") }
    }

    /// The calls among its changes that left none. Those after its last count too, if that is the latest.
    fn uncovered(&self, session: &Session) -> Result<Vec<Uncovered>, Refusal> {
        if self.header.is_some() {
            return Ok(Vec::new());
        }
        let last =
            if *self.ids.end() == ChangeLog::of(session).latest_id()? { u64::MAX } else { *self.ids.end() };
        Ok(ChangeLog::of(session)
            .uncovered()?
            .into_iter()
            .filter(|call| (*self.ids.start()..=last).contains(&call.before_change))
            .collect())
    }

    /// What its calls touched, or may have, that has no entries.
    pub fn not_covered(&self, session: &Session) -> Result<Vec<String>, Refusal> {
        let mut all = self.span.not_covered.clone();
        for Uncovered { origin, touched, .. } in self.uncovered(session)? {
            let unknown = || {
                vec![format!("whatever job {} changed while it was not tracked", origin.job_id.unwrap_or(0))]
            };
            for place in touched.unwrap_or_else(unknown) {
                all.extend((all.len() < MAX_NOT_COVERED && !all.contains(&place)).then_some(place));
            }
        }
        Ok(all)
    }

    /// How its calls moved git's HEAD, oldest first.
    pub fn head_moves(&self, session: &Session) -> Result<Vec<[Head; 2]>, Refusal> {
        let alone = self
            .uncovered(session)?
            .into_iter()
            .filter_map(|call| Some((call.before_change, call.head_move?)));
        let mut moves: Vec<_> = alone.chain(self.span.head_moves.iter().cloned()).collect();
        moves.sort_by_key(|(id, _)| *id);
        Ok(moves.into_iter().map(|(_, moved)| moved).collect())
    }
}

impl fmt::Display for Selected {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "change{} {}",
            if self.ids.start() == self.ids.end() { "" } else { "s" },
            self.argument()
        )
    }
}

/// The changes that this one took back, if it is an undo.
pub(super) fn undone_by(header: &Header) -> Option<RangeInclusive<u64>> {
    let (_, ids) = header
        .origin
        .cause
        .strip_prefix(UNDO_OF)
        .filter(|_| header.origin.job_id.is_none())?
        .split_once(' ')?;
    match ids.parse().ok()? {
        Selection::One(id) => Some(id..=id),
        Selection::Range(first, last) => Some(first..=last),
        Selection::Latest | Selection::After(_) => None,
    }
}

fn latest_by_a_call(session: &Session) -> Result<u64, Refusal> {
    let by_call = ChangeLog::of(session)
        .headers()?
        .find(|header| !header.as_ref().is_ok_and(|header| header.between_calls));
    let message = "No call of this session has a recorded change. `stockade changes` lists what there is.";
    by_call.unwrap_or_else(|| Err(Refusal::new(ErrorCode::NotFound, message))).map(|header| header.change_id)
}
