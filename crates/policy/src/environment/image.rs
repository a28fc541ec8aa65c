//! What a command in an image starts from, in place of the caller's variables.

use std::ffi::OsString;

/// For an image that sets none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ImageVariables(Vec<(String, String)>);

impl ImageVariables {
    /// Each of the image's `own` is `NAME=value`. The later of two wins.
    pub fn new(own: &[String]) -> Self {
        let own = own.iter().filter(|pair| !pair.contains('\0')).filter_map(|pair| pair.split_once('='));
        let all = [("PATH", DEFAULT_PATH), ("HOME", "/root")].into_iter().chain(own);
        Self(
            all.filter(|(name, _)| !name.is_empty())
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }

    #[must_use]
    pub fn with_default(mut self, name: &str, value: &str) -> Self {
        self.0.insert(0, (name.into(), value.into()));
        self
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|(known, _)| known == name).map(|(_, value)| &**value)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (OsString, OsString)> {
        self.0.iter().map(|(name, value)| (name.into(), value.into()))
    }
}

#[test]
fn the_images_own_win_and_what_is_no_variable_is_left_out() {
    let own = ["HOME=/app", "A=1", "A=b=c", "BARE", "=x", "NUL=\0"].map(String::from);
    let variables = ImageVariables::new(&own).with_default("A", "0");
    let found = ["HOME", "PATH", "A", "BARE", "", "NUL"].map(|name| variables.get(name));
    assert_eq!(found, [Some("/app"), Some(DEFAULT_PATH), Some("b=c"), None, None, None]);
}
