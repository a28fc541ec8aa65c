//! Reports a failure early in the pipeline that a script ends with.

use stockade_policy::Pipefail;

/// A stage that died of `SIGPIPE` was only told that its reader had seen enough.
const BROKEN_PIPE: i32 = 128 + 13;

/// Whether `PIPESTATUS` is worth reading at the script's end, and can be read without side effects.
pub(super) fn may_end_script(script: &str) -> bool {
    let last_line = script.lines().map(str::trim).rfind(|line| !line.is_empty() && !line.starts_with('#'));
    let last_line = last_line.unwrap_or_default();
    // These can end a script without running a pipeline, which leaves the stages of an earlier one.
    let is_stale_after = |line: &str| {
        let line = line.trim_end_matches([' ', ';']);
        line.ends_with('&') || matches!(line.rsplit([' ', ';']).next(), Some("esac" | "}"))
    };
    let is_stale =
        is_stale_after(last_line) || last_line.split_once(" #").is_some_and(|(code, _)| is_stale_after(code));
    // A RETURN trap of the script's own would fire once more, as the wrapper's `.` returns.
    script.contains('|') && !script.contains("RETURN") && !is_stale
}

/// The job's exit code, and the stages of its last pipeline if an early one failed.
pub(in crate::supervisor) fn resolve(report: &[u8], shell_code: i32, pipefail: Pipefail) -> (i32, Vec<i32>) {
    interpret(report, shell_code, pipefail).unwrap_or((shell_code, Vec::new()))
}

fn interpret(report: &[u8], shell_code: i32, pipefail: Pipefail) -> Option<(i32, Vec<i32>)> {
    let report = report.split(|&byte| byte == 0).next().filter(|stages| stages.len() <= 1024)?;
    let numbers: Vec<i32> = str::from_utf8(report)
        .ok()?
        .split(' ')
        .map(|number| number.parse::<u8>().ok().map(i32::from))
        .collect::<Option<_>>()?;
    let [status, earlier @ .., last] = &numbers[..] else { return None };
    // A status that is not the pipeline's means the script went on to test it, as `if` and `!` do.
    let (is_the_result, excused) = match pipefail {
        Pipefail::Off => return None,
        Pipefail::On => (*status != 0, 0),
        Pipefail::Report => (status == last, BROKEN_PIPE),
    };
    let failed = *earlier.iter().rfind(|&&code| code != 0 && code != excused)?;
    let code = if shell_code == 0 { failed } else { shell_code };
    (is_the_result && *status == shell_code).then(|| (code, numbers[1..].to_vec()))
}
