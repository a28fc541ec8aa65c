//! A set of images, as `--allow-image` names one.

use std::fmt;
use std::str::FromStr;

use stockade_api::Refusal;

use crate::Reference;

/// One image, or with a `*` at its end all whose whole reference starts like it.
#[derive(Debug, Clone)]
pub struct ImagePattern(String);

impl FromStr for ImagePattern {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        match text.strip_suffix('*') {
            None => text.parse().map(|reference: Reference| Self(reference.to_string())),
            Some("") => Ok(Self(text.into())),
            // Completed in the usual way, so that `debian:*` means what `debian:12` does.
            Some(start) if start.ends_with(['/', ':']) => {
                let whole = format!("{start}x").parse::<Reference>()?.to_string();
                let end = if start.ends_with('/') { whole.rfind("/x") } else { whole.rfind(":x") };
                Ok(Self(format!("{}*", &whole[..end.map_or(whole.len(), |end| end + 1)])))
            }
            Some(_) => Err(Refusal::invalid("a `*` stands alone, or at the end after a `/` or a `:`")),
        }
    }
}

impl ImagePattern {
    pub fn takes(&self, whole: &str) -> bool {
        match self.0.strip_suffix('*') {
            Some(start) => start.is_empty() || whole.starts_with(start) && !whole.contains("/.."),
            None => self.0 == whole,
        }
    }
}

impl fmt::Display for ImagePattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_takes_what_lies_below_it_and_nothing_that_only_starts_alike() {
        let takes = |pattern: &str, image: &str| {
            pattern.parse::<ImagePattern>().unwrap().takes(&image.parse::<Reference>().unwrap().to_string())
        };
        for (pattern, taken, refused) in [
            ("debian", "docker.io/library/debian:latest", "debian:12"),
            ("debian:*", "debian:12", "debian-evil:12"),
            ("registry.example/team/*", "registry.example/team/app:1", "registry.example/teams/app"),
            ("registry.example/*", "registry.example/app", "registry.example.evil/app"),
            ("oci:/srv/images/*", "oci:/srv/images/one:latest", "oci:/srv/images/../secret:latest"),
        ] {
            assert!(takes(pattern, taken) && !takes(pattern, refused), "{pattern}");
        }
        assert!(takes("*", "anything") && "registry.example*".parse::<ImagePattern>().is_err());
    }
}
