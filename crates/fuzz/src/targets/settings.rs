//! Editing an agent client's settings in place changes the one value, and taking that back leaves the rest.

use serde_json::{Value, json};
use stockade_clients::parsers::{Edit, edit_settings, read_settings};

use crate::input::{fields, numbers, seed, text};

pub fn check(input: &[u8]) {
    let ([is_toml], rest) = numbers(input);
    let ([key, old], file) = (fields(rest).map(text), ["s.json", "s.toml"][is_toml % 2]);
    let key = Vec::from_iter(key.split('.').map(String::from));
    let Some(before) = read_settings(file, &old) else { return };
    let changed = |change: &dyn Fn(&mut Value)| {
        let mut all = before.clone();
        change(key[..key.len() - 1].iter().try_fold(&mut all, |value, name| value.get_mut(name))?);
        Some(all)
    };
    let name = key.last().unwrap();
    let (edit, expected, way_back) = match key.iter().try_fold(&before, |value, name| value.get(name)) {
        None => (Edit::Set("7"), changed(&|table| table[name] = json!(7)), Some(Edit::Remove)),
        Some(Value::Array(items)) => {
            let longer = json!([&items[..], &[json!(7)]].concat());
            (
                Edit::Push("7"),
                changed(&|table| table[name] = longer.clone()),
                Some(Edit::RemoveItem(items.len())),
            )
        }
        Some(_) => (Edit::Remove, None, None),
    };
    let Some(new) = edit_settings(file, &old, &key, edit) else { return };
    let after = read_settings(file, &new).unwrap();
    let Some(way_back) = way_back else {
        let is_kept = |(other, value): (&String, &Value)| *other == key[0] || after[other] == *value;
        return assert!(before.as_object().unwrap().iter().all(is_kept), "{new}");
    };
    assert_eq!(Some(after), expected, "{new}");
    if let Some(back) = edit_settings(file, &new, &key, way_back) {
        assert_eq!(read_settings(file, &back), Some(before), "{back}");
        assert!(back.matches("keep").count() >= old.matches("keep").count(), "a comment is lost: {back}");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let json =
        b"\xef\xbb\xbf{\r\n  // keep\r\n  \"a\": {\"list\": [1, /* keep */ 2,], \"b\": {}}, // keep\r\n}\r\n";
    let toml = b"#: keep\nx.y = 1 # keep\n\n[a]\nlist = [\n  1, # keep\n]\nb = {c = 2}\n[[t]]\n[d.e]";
    let keys = ["new", "a.list", "a.b.new", "a.b", "x.z", "d.f"];
    keys.iter()
        .flat_map(|key| [seed(&[0], &[key.as_bytes(), json]), seed(&[1], &[key.as_bytes(), toml])])
        .collect()
}
