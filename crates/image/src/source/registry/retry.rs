//! Trying again after a failure that may pass.

use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::progress::{Progress, TICK};

/// In a row, with nothing gained.
const ATTEMPTS: u32 = 5;
/// It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A registry that asks for longer, as at a daily limit, is not waited for.
const MAX_WAIT_SECONDS: u64 = 60;

#[derive(Debug)]
pub(super) enum Failure {
    Lasting(Error),
    Passing {
        cause: String,
        /// What the server has asked for.
        wait_seconds: Option<u64>,
    },
    /// A download broke off after it had gained something.
    Interrupted,
}

impl Failure {
    pub fn passing(cause: String) -> Self {
        Self::Passing { cause, wait_seconds: None }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

pub(super) fn with_retries<T>(
    progress: &Progress,
    mut attempt: impl FnMut() -> Result<T, Failure>,
) -> Result<T> {
    let mut failures = 0;
    loop {
        let (cause, asked) = match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure::Lasting(error)) => return Err(error),
            Err(Failure::Passing { cause, wait_seconds }) => (cause, wait_seconds.unwrap_or(0)),
            Err(Failure::Interrupted) => {
                failures = 0;
                ("a download broke off".into(), 0)
            }
        };
        if asked > MAX_WAIT_SECONDS {
            return Err(Error::Registry(format!("{cause}. It says to try again in {asked} seconds")));
        }
        let end = Instant::now() + Duration::from_secs(asked).max(FIRST_PAUSE * 2u32.pow(failures));
        failures += 1;
        if failures == ATTEMPTS {
            return Err(Error::Registry(format!(
                "{cause}, in {ATTEMPTS} attempts. Check the name, the network and HTTPS_PROXY, or try later"
            )));
        }
        progress.set_setback(Some(format!("trying again, since {cause}")));
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            progress.check()?;
            std::thread::sleep(left.min(TICK));
        }
        progress.set_setback(None);
    }
}
