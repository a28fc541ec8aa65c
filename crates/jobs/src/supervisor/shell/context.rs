//! Reads the folder and exported variables that a script left.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use stockade_output::Masker;
use stockade_policy::{Context, ContextPlan};

/// Prints `<`, the folder, each `NAME=value` and `>`, every one after a NUL. Builtins only, since
/// the script may have broken `PATH`.
pub(super) const SAVE: &str = concat!(
    r#"__save() { local - IFS=$'\n' __name; set +eux -f; builtin printf '\0<\0'; builtin pwd; "#,
    r#"for __name in $(builtin compgen -e); do builtin printf '\0%s=%s' "$__name" "${!__name}"; done; "#,
    r#"builtin printf '\0>'; }"#,
);

/// Each shell, or its wrapper, sets these for itself.
const NOT_CARRIED: [&str; 7] = ["_", "IFS", "PWD", "SHLVL", "__code", "__script", "__stages"];
const MAX_CONTEXT_BYTES: usize = 512 << 10;
/// With a larger one, every later `exec` in the context would fail.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 2;

/// The error says why there is nothing to save.
pub(in crate::supervisor) fn left_by(
    report: &[u8],
    plan: &ContextPlan,
    masker: &Masker,
) -> Result<Context, &'static str> {
    let fields: Vec<&[u8]> = report.split(|&byte| byte == 0).collect();
    let latest = fields.iter().rposition(|field| *field == b"<").map(|start| &fields[start + 1..]);
    let Some([[folder @ .., b'\n'], pairs @ .., b">"]) = latest else {
        return Err("the shell was replaced or killed, or exited past an EXIT trap of the script's own");
    };
    let folder = str::from_utf8(folder).map_err(|_| "the folder's name is not valid UTF-8")?;

    let mut exported: BTreeMap<&OsStr, &OsStr> = pairs
        .iter()
        .filter_map(|pair| {
            pair.iter().position(|&byte| byte == b'=').map(|at| (&pair[..at], &pair[at + 1..]))
        })
        .map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value)))
        .collect();
    let mut variables = Vec::new();
    for (name, inherited) in &plan.base_environment {
        match exported.get(name.as_os_str()) {
            Some(value) if value == inherited => drop(exported.remove(name.as_os_str())),
            // Bash passes on, and does not list, a variable whose name it could not use.
            None if name.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') => {
                variables.push((name.clone(), None));
            }
            _ => {}
        }
    }
    variables.extend(exported.into_iter().map(|(name, value)| (name.to_owned(), Some(value.to_owned()))));
    variables.retain(|(name, _)| !NOT_CARRIED.iter().any(|skipped| name == skipped));

    variables.retain(|(_, value)| !value.as_ref().is_some_and(|value| masker.holds_secret(value.as_bytes())));
    if masker.holds_secret(folder.as_bytes()) {
        return Err("the folder's name holds a secret");
    }

    let sizes =
        variables.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, |value| value.len()));
    if sizes.clone().any(|size| size > MAX_VARIABLE_BYTES)
        || sizes.map(|size| size + 2).sum::<usize>() > MAX_CONTEXT_BYTES
    {
        return Err("its variables are too large: the limits are 128 KiB each and 512 KiB in all");
    }
    Ok(Context { name: plan.name.clone(), folder: Some(folder.into()), variables })
}
