//! The ways to name an image.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::str::FromStr;

use stockade_api::Refusal;

use crate::error::quoted;
use crate::oci::Digest;

pub(crate) const DOCKER_HUB: &str = "docker.io";
const MAX_NAME: usize = 255;
const MAX_TAG: usize = 128;
const MAX_FILE_REFERENCE: usize = 4096;

/// Its `Display` is the full form, which is the same for all spellings.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Reference(pub(crate) Place);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Named(Name),
    File { format: Format, path: PathBuf, tag: Option<String> },
}

/// Of an image in a registry, or of one that was committed.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    pub registry: String,
    pub repository: String,
    pub version: Version,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Version {
    Tag(String),
    Digest(Digest),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    Layout,
    OciArchive,
    DockerArchive,
}

impl Format {
    fn prefix(self) -> &'static str {
        match self {
            Self::Layout => "oci:",
            Self::OciArchive => "oci-archive:",
            Self::DockerArchive => "docker-archive:",
        }
    }
}

impl FromStr for Reference {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let formats = [Format::Layout, Format::OciArchive, Format::DockerArchive];
        let file = formats.into_iter().find_map(|format| Some((format, text.strip_prefix(format.prefix())?)));
        let place = match file {
            Some((format, rest)) => parse_file(format, rest),
            None => parse_name(text.strip_prefix("docker://").unwrap_or(text)).map(Place::Named),
        };
        place.map(Self).map_err(|cause| {
            Refusal::invalid(format!(
                "\"{}\" does not name an image: {cause}. Write it as debian:13, HOST/NAME:TAG, NAME@sha256:HEX, \
                 oci:DIR:TAG, oci-archive:FILE or docker-archive:FILE.",
                quoted(text)
            ))
        })
    }
}

/// The path ends at the first colon, as it does for Podman and skopeo.
fn parse_file(format: Format, text: &str) -> Result<Place, &'static str> {
    if text.len() > MAX_FILE_REFERENCE || text.contains(char::is_control) {
        return Err("it is too long, or has a control character");
    }
    let (path, tag) = text.split_once(':').unwrap_or((text, ""));
    let path = std::path::absolute(path).map_err(|_| "its path is empty, or the current folder is gone")?;
    Ok(Place::File {
        format,
        path: stockade_links::resolve(&path),
        tag: (!tag.is_empty()).then(|| tag.into()),
    })
}

fn parse_name(text: &str) -> Result<Name, &'static str> {
    let (text, digest) = text.split_once('@').map_or((text, None), |(text, digest)| (text, Some(digest)));
    let (name, tag) = text.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((text, "latest"));
    let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
    let (registry, path) =
        name.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or((DOCKER_HUB, name));
    if text.starts_with(['.', '/', '~']) {
        return Err(
            "a path takes oci: before it for a layout, and oci-archive: or docker-archive: for a tar",
        );
    }
    // Otherwise Docker Hub would be asked for a tag of an image named sha256.
    if text.parse::<Digest>().is_ok() {
        return Err(
            "it is only an id or a digest, and `stockade image ls` has the names of the stored images",
        );
    }
    if !is_registry(registry) {
        return Err("its registry is not a host with an optional port");
    }
    if !path.split('/').all(is_path_part) {
        return Err("a name has lower-case letters and digits, with . _ - or / between them");
    }
    if !is_tag(tag) {
        return Err("a tag has up to 128 letters, digits and . _ -");
    }
    let registry = normal_registry(registry);
    let is_official = registry == DOCKER_HUB && !path.contains('/');
    let repository = if is_official { format!("library/{path}") } else { path.into() };
    if registry.len() + 1 + repository.len() > MAX_NAME {
        return Err("the name is over 255 characters");
    }
    // Beside a digest, a tag means nothing.
    let version = match digest {
        Some(digest) => Version::Digest(digest.parse()?),
        None => Version::Tag(tag.into()),
    };
    Ok(Name { registry, repository, version })
}

pub(crate) fn normal_registry(host: &str) -> String {
    match host.to_ascii_lowercase() {
        host if matches!(&*host, "index.docker.io" | "registry-1.docker.io") => DOCKER_HUB.into(),
        host => host,
    }
}

fn is_registry(text: &str) -> bool {
    let (host, port) = text.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((text, "443"));
    let is_label = |label: &str| {
        let is_plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_plain && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    };
    is_host && !port.starts_with('+') && port.parse::<u16>().is_ok()
}

fn is_path_part(part: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|byte| byte == b'-');
    part.starts_with(is_plain) && part.ends_with(is_plain) && part.split(is_plain).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    let is_plain = tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    is_plain && (1..=MAX_TAG).contains(&tag.len()) && !tag.starts_with(['.', '-'])
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Named(Name { registry, repository, version }) => {
                let mark = if matches!(version, Version::Tag(_)) { ':' } else { '@' };
                write!(formatter, "{registry}/{repository}{mark}{version}")
            }
            Place::File { format, path, tag } => {
                write!(formatter, "{}{}", format.prefix(), path.display())?;
                tag.iter().try_for_each(|tag| write!(formatter, ":{tag}"))
            }
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => tag.fmt(formatter),
            Self::Digest(digest) => digest.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_has_one_full_form() {
        let digest = Digest::of(b"");
        let here = std::env::current_dir().unwrap().display().to_string();
        for (text, full) in [
            ("debian", "docker.io/library/debian:latest"),
            ("docker://index.docker.io/debian:13", "docker.io/library/debian:13"),
            ("a__b/c--d.e:V_1.0-x", "docker.io/a__b/c--d.e:V_1.0-x"),
            ("localhost/app", "localhost/app:latest"),
            ("localhost:5000", "docker.io/library/localhost:5000"),
            ("Example.COM:5000/a/b", "example.com:5000/a/b:latest"),
            ("[::1]:5000/a:1", "[::1]:5000/a:1"),
            (&format!("debian:13@{digest}"), &format!("docker.io/library/debian@{digest}")),
            ("oci:./layout/:a/b:1", &format!("oci:{here}/layout:a/b:1")),
            ("oci-archive:/a//b.tar", "oci-archive:/a/b.tar"),
            ("docker-archive:/b.tar:", "docker-archive:/b.tar"),
        ] {
            let reference: Reference = text.parse().unwrap();
            assert_eq!(reference.to_string(), full);
            assert_eq!(full.parse(), Ok(reference));
        }
    }

    #[test]
    fn what_is_no_name_or_could_change_a_url_or_a_terminal_is_refused() {
        let (long, bare_digest) = ("a".repeat(255), Digest::of(b"").to_string());
        let texts = "|Debian|a/../b|a//b|a:|a:-b|a?b|a b|a..b|a___b|-a|u@h.io/a|h.io:99999/a|h.io:+1/a|h_.io/a|[x]:1/a|\
            a@sha256:12|a@md5:00|oci:|oci::tag|oci:a\u{1b}b";
        for text in texts.split('|').chain([&*long, &bare_digest]) {
            let refusal = text.parse::<Reference>().expect_err(text);
            assert!(!refusal.message.contains('\u{1b}'));
        }
    }
}
