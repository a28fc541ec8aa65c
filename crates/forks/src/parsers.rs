//! What reads outside input, for the fuzzer.

pub use crate::merge::{merge_lines, read_blob, read_refs, tree_names};
