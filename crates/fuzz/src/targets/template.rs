//! `{{item}}` in a flow's scripts and checks. An item is a model's text, so it never becomes code or a pattern.

use serde_json::json;
use stockade_flow::parsers::{bind_script, passes_check};

use crate::input::{fields, seed, text};

pub fn check(input: &[u8]) {
    let [template, value] = fields(input).map(text);
    let item = json!({"name": value});
    passes_check(&template, &item, &value);
    if value.len() < 100 {
        assert_eq!(passes_check("contains: <{{item.name}}>", &item, &format!("<{value}>")), Some(true));
        assert_eq!(passes_check("matches: ^{{ item.name }}$", &item, &value), Some(true));
        assert_eq!(passes_check("matches: ^{{ item.name }}$", &item, &format!("{value}x")), Some(false));
    }
    let Ok((script, variables)) = bind_script(&template, &item) else { return };
    assert_eq!(bind_script(&template, &json!({"name": "other"})).unwrap().0, script);
    if template.contains("STOCKADE_ITEM") {
        return;
    }
    // Each variable is expanded, and in quotes of its own.
    let (mut quote, mut found) = (None, 0);
    for (at, letter) in script.char_indices() {
        found += usize::from(quote.is_none() && script[at..].starts_with("\"$STOCKADE_ITEM_"));
        quote = match quote {
            None => Some(letter).filter(|letter| "'\"".contains(*letter)),
            Some(open) => Some(open).filter(|&open| open != letter),
        };
    }
    assert_eq!(found + 1, variables.len(), "{script}");
}

pub fn seeds() -> Vec<Vec<u8>> {
    let all = [
        ["cat '{{item.name}}' \"{{item}}\" x{{ item.name }} 'a b'", "$(a) {{item}} .*"],
        ["bash run.sh {{item}}; python3 -c '{{item}}'", "'"],
        ["matches: (a|{{item.name}})+", "["],
    ];
    all.map(|fields| seed(&[], &fields.map(str::as_bytes))).into()
}
