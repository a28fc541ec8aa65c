/// A 4 MiB script still fits when every character of it is escaped.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// What a job may have waiting to be read.
pub(crate) const MAX_INPUT_BYTES: usize = 4 << 20;
pub(crate) const MAX_FILE_BYTES: u64 = 64 << 30;

pub(crate) const TOO_LARGE: &str =
    "The message is too large: over 32 MiB, where a script may be 4 MiB. Put the data in a file.";
