//! `{{item}}` and `{{item.field}}`. An item is a model's text, so it is put in once and never read again.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{ *item((?:\.[\w-]+)*) *\}\}").expect("a valid pattern"));
/// Where a shell or a well-known program may read even a quoted variable as code or as arithmetic.
static EVALUATES: LazyLock<Regex> = LazyLock::new(|| {
    let always =
        "eval|let|trap|declare|typeset|local|read|unset|source|watch|ssh|su|(ba|da|z|k)?sh|awk|sed|perl|ruby";
    let patterns = [
        &format!(r#"(^|[\s;&|(/"'])({always})($|[\s;&|)"'])"#),
        r"\b(python[\d.]*|node|php|lua|flock|script|env)\s+([^;&|\n]*\s)?-[a-zA-Z]*[ceprS]\s",
        r"(\btest|\[|\bprintf)\s+(!\s+)?-v\s",
        // The program itself is not known.
        r#"(^|[;&|(\n])\s*["']?(\$|\{\{)"#,
        r"\(\(|\[\[|<<|\$[\[({']|[`\\#]",
    ];
    Regex::new(&patterns.join("|")).expect("a valid pattern")
});
/// A shell that is given a script's file takes the rest as plain arguments.
static RUNS_FILE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(ba|da|z|k)?sh +[\w.][\w./-]*\s").expect("a valid pattern"));

pub(crate) fn mentions_item(text: &str) -> bool {
    PLACEHOLDER.is_match(text)
}

pub(crate) fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// `put` gets each placeholder's text, and returns what takes its place.
pub(crate) fn fill(
    text: &str,
    item: Option<&Value>,
    mut put: impl FnMut(String) -> String,
) -> Result<String, String> {
    let Some(item) = item else { return Ok(text.into()) };
    let mut missing = None;
    let filled = PLACEHOLDER.replace_all(text, |found: &regex::Captures<'_>| {
        let value = item.pointer(&found[1].replace('.', "/"));
        missing = missing.take().or(value.is_none().then(|| found[0].to_owned()));
        put(value.map(as_text).unwrap_or_default())
    });
    missing
        .map_or(Ok(filled.into()), |name| Err(format!("{name} is not in the item {:.200}", item.to_string())))
}

/// Turns each placeholder into a quoted variable, and returns them with the script. It must stand outside
/// quotes, or alone in them: the rest of a quoted string may be another program's source.
pub(crate) fn bind_in_script(script: &str) -> Result<(String, Vec<String>), String> {
    let unsafe_place = || {
        Err(r#"{{item}} could be read as code in this command. Make it a plain argument, or use "$STOCKADE_ITEM""#.into())
    };
    if mentions_item(script) && EVALUATES.is_match(&RUNS_FILE.replace_all(script, "program ")) {
        return unsafe_place();
    }
    let (mut bound, mut placeholders, mut done) = (String::new(), Vec::new(), 0);
    for found in PLACEHOLDER.find_iter(script) {
        bound += &script[done..found.start()];
        done = found.end();
        let quote = bound.chars().fold(None, |open, letter| match (open, letter) {
            (None, '\'' | '"') => Some(letter),
            _ => open.filter(|&quote| quote != letter),
        });
        if let Some(quote) = quote {
            if !bound.ends_with(quote) || !script[done..].starts_with(quote) {
                return unsafe_place();
            }
            bound.pop();
            done += 1;
        }
        bound += &format!("\"$STOCKADE_ITEM_{}\"", placeholders.len());
        placeholders.push(found.as_str().into());
    }
    Ok((bound + &script[done..], placeholders))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_item_is_put_in_once() {
        let item = json!({"a": "{{item}} $1", "b": [7]});
        assert_eq!(
            fill("{{item.a}}|{{ item.b.0 }}|{{x}}", Some(&item), |text| text).unwrap(),
            "{{item}} $1|7|{{x}}"
        );
        assert!(fill("{{item.c}}", Some(&item), |text| text).unwrap_err().contains("{{item.c}} is not in"));
    }

    #[test]
    fn a_script_gets_variables_or_is_refused() {
        let (script, placeholders) = bind_in_script("grep -c '{{item.a}}' out/{{item}}.txt").unwrap();
        assert_eq!(script, r#"grep -c "$STOCKADE_ITEM_0" out/"$STOCKADE_ITEM_1".txt"#);
        assert_eq!(placeholders, ["{{item.a}}", "{{item}}"]);
        for script in
            ["bash check.sh {{item}}", "pytest -v {{item}}", "test -e {{item}}", "python3 t.py {{item}}"]
        {
            assert!(bind_in_script(script).is_ok(), "{script}");
        }
        for script in [
            "sh -c {{item}}",
            "eval {{item}}",
            "x 'a {{item}}'",
            "(({{item}}))",
            "echo $(x {{item}})",
            "{{item}} x",
            "echo {{item}} | sh",
            "$SHELL -c {{item}}",
            "\"bash\" -c {{item}}",
            "flock f -c {{item}}",
            "env -S {{item}}",
            "python3 -u -c {{item}}",
            "test -v {{item}}",
            "echo {{item}} | bash /dev/stdin x",
        ] {
            assert!(bind_in_script(script).is_err(), "{script}");
        }
    }
}
