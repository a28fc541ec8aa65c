//! Chooses the strongest sandbox that the machine allows.

use stockade_jobs::{Launcher, NotLaunched};
use stockade_policy::{BackendChoice, Config, ErrorCode, Mode, NetworkPolicy, Refusal};
use stockade_view::{FilePolicy, beyond_landlock};

use super::view::CallView;
use super::{Toolbox, check_can_run};

impl Toolbox {
    /// Tries namespaces, and then Landlock if the machine forbids them. Also returns why it did.
    pub(crate) fn with_launcher<T>(
        &self,
        view: &CallView,
        config: &Config,
        action: impl Fn(Launcher<'_>) -> Result<T, NotLaunched>,
    ) -> Result<(T, Option<String>), Refusal> {
        check_can_run(view.session(), config, false)?;
        let attempt_with = |uses_namespaces: bool, view_holds: bool| {
            let is_confined = config.mode != Mode::FullAccess;
            if is_confined && !uses_namespaces && !NetworkPolicy::new(&config.allow, &config.deny).is_closed()
            {
                return Err(beyond_landlock(
                    "grant net: or port: permissions, or others that take a network",
                )
                .into());
            }
            let policy = is_confined.then(|| FilePolicy::new(config, uses_namespaces));
            let layout = policy.map(|policy| {
                view.layout(&policy).filter(|_| view_holds).map_or_else(|| self.layout(&policy), Ok)
            });
            let layout = layout.transpose()?;
            action(Launcher {
                session: view.session(),
                keeper_program: &self.keeper_program,
                layout: layout.as_ref().map(|(layout, stamp)| (&**layout, *stamp)),
                config,
                environment: &self.environment,
                cgroup: self.cgroup(),
            })
        };
        let attempt = |uses_namespaces| match attempt_with(uses_namespaces, true) {
            Err(NotLaunched { is_outdated: true, .. }) => attempt_with(uses_namespaces, false),
            result => result,
        };
        match attempt(config.backend != BackendChoice::Landlock) {
            Err(NotLaunched { without_namespaces: Some(why), .. })
                if config.backend == BackendChoice::Auto && !view.session().needs_mounts() =>
            {
                match attempt(false) {
                    Ok(done) => Ok((done, Some(why))),
                    Err(NotLaunched { refusal, .. }) if refusal.code == ErrorCode::SandboxUnavailable => Err(
                        Refusal::new(refusal.code, format!("{refusal} Namespaces are unavailable: {why}")),
                    ),
                    Err(not_launched) => Err(not_launched.refusal),
                }
            }
            result => result.map(|done| (done, None)).map_err(|not_launched| not_launched.refusal),
        }
    }
}
