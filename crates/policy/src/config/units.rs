//! Durations, sizes and counts as people write them.

use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error};
use toml::Value;

/// Far past any real job, and small enough to add to any clock reading.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 86_400);

#[derive(Debug, Clone, Copy)]
pub(super) struct Time(pub Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let time = value.as_str().and_then(|text| humantime::parse_duration(text.trim()).ok());
        time.filter(|&time| time <= LONGEST).map(Self).ok_or_else(|| {
            Error::custom(r#"expected a duration of up to ten years with its unit, such as "30s" or "15m""#)
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Size(pub u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = match Value::deserialize(deserializer)? {
            Value::Integer(bytes) => u64::try_from(bytes).ok(),
            Value::String(text) => text.trim().parse::<bytesize::ByteSize>().ok().map(|size| size.0),
            _ => None,
        };
        bytes
            .filter(|&bytes| bytes > 0)
            .map(Self)
            .ok_or_else(|| Error::custom(r#"expected a size above zero, such as "64MiB""#))
    }
}

/// A [`Time`] that a job is given to run in, so zero makes no sense.
#[derive(Debug, Clone, Copy)]
pub(super) struct Lifetime(pub Duration);

impl<'de> Deserialize<'de> for Lifetime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Time::deserialize(deserializer)? {
            Time(Duration::ZERO) => Err(Error::custom("expected a duration above zero")),
            Time(time) => Ok(Self(time)),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Count<const LEAST: u64>(pub u64);

impl<'de, const LEAST: u64> Deserialize<'de> for Count<LEAST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let count =
            Value::deserialize(deserializer)?.as_integer().and_then(|count| u64::try_from(count).ok());
        count
            .filter(|&count| count >= LEAST)
            .map(Self)
            .ok_or_else(|| Error::custom(format!("expected a whole number, {LEAST} or more")))
    }
}
