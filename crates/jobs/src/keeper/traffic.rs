//! Writes a job's connections and requests to the audit log, from the gate's process.

use std::sync::Arc;

use stockade_gate::{Audit, OnTraffic, Traffic};
use stockade_journal::{AuditEvent, Session, audit};
use stockade_output::Masker;

const MAX_PATH: usize = 500;

pub(super) fn auditor(session: &Arc<Session>, Audit { job_id, limits, masked }: Audit) -> OnTraffic {
    // A host's name is in lower case by now.
    let lowered =
        Vec::from_iter(masked.iter().map(|(name, value)| (name.clone(), value.to_ascii_lowercase())));
    let masker = Masker::new(masked.iter().chain(&lowered).map(|(name, value)| (&**name, &**value)));
    let session = Arc::clone(session);
    Box::new(move |traffic, count| {
        let event = match traffic {
            Traffic::Connection { host, port, is_inspected } => AuditEvent::Connection {
                job_id,
                host: masker.mask_whole(host),
                port: *port,
                inspected: *is_inspected,
                count,
            },
            Traffic::Request { host, port, method, path, status } => {
                let [host, method, path] =
                    [host, method, path].map(|text| format!("{:.MAX_PATH$}", masker.mask_whole(text)));
                AuditEvent::Http { job_id, host, port: *port, method, path, status: *status, count }
            }
            Traffic::Unlisted => AuditEvent::UnlistedTraffic { job_id, count },
        };
        session.or_log("add a job's traffic to the audit log", audit::append(&session, &event, &limits));
    })
}
