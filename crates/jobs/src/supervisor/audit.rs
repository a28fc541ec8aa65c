//! A job's two lines in the audit log, and what the gate needs to add its own.

use std::io;

use stockade_gate::Audit;
use stockade_journal::{AuditEvent, Outcome, Record, Session};
use stockade_policy::{Decision, Plan};

pub(super) fn request(session: &Session, plan: &Plan, record: &Record, job_id: u64) -> io::Result<()> {
    let event = AuditEvent::Request {
        command: &record.command,
        workdir: &plan.workdir,
        mode: plan.mode,
        risk: plan.risk,
        decision: Decision::Allow,
        job_id: Some(job_id),
        grant: &plan.grant,
        reasons: &[],
        justification: None,
        details: &[],
    };
    stockade_journal::audit::append_for(session, session.name.as_str(), &event, &plan.limits)
}

pub(super) fn of_traffic(plan: &Plan, job_id: u64) -> Audit {
    let withheld = plan.withheld.iter().filter_map(|each| Some((&each.name, each.masked.as_ref()?)));
    let all = plan.secrets.iter().map(|(name, value)| (name, value)).chain(withheld);
    let masked = all.map(|(name, value)| (name.clone(), value.as_encoded_bytes().into())).collect();
    Audit { job_id, limits: plan.limits.clone(), masked }
}

pub(super) fn outcome(session: &Session, plan: &Plan, outcome: &Outcome, job_id: u64) -> io::Result<()> {
    let (status, exit_code, approval_id) =
        (outcome.status, outcome.exit_code, plan.grant.approval_id.as_deref());
    let event = AuditEvent::Outcome { job_id, status, exit_code, approval_id };
    stockade_journal::audit::append_for(session, session.name.as_str(), &event, &plan.limits)
}
