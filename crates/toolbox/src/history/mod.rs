//! What calls have changed in the workspace.

mod conflicts;
mod diff;
mod latest;
mod list;
mod masking;
mod of_jobs;
mod selection;
mod tracking;
mod undos;

pub(crate) use conflicts::explain_conflicts;
pub use diff::{DiffSummary, diff_changes, glance_at_diff};
pub(crate) use latest::own_latest_change;
pub use list::{change_list, find_changes, written_paths};
pub(crate) use masking::call_changes;
pub use of_jobs::{JobEffects, UncoveredCall, job_effects, uncovered_calls};
pub(crate) use selection::Selected;
pub use tracking::CallTracking;
pub(crate) use tracking::{
    left_out_of_undo, origin_of_call, recall_changes, refresh_history, track_job, track_launch,
};
