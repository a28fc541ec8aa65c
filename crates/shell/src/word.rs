//! A word with its quotes removed.

use tree_sitter::Node;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Word {
    /// An expansion stays as it was written.
    pub text: String,
    /// It holds a variable or a substitution.
    pub is_computed: bool,
    /// It holds a wildcard, braces or a leading `~` that the shell expands.
    pub is_pattern: bool,
}

impl Word {
    pub fn literal(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    /// Whether the program gets exactly this text.
    pub fn is_fixed(&self) -> bool {
        !self.is_computed && !self.is_pattern
    }

    pub fn file_name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn append(&mut self, node: Node<'_>, source: &str) {
        let text = source.get(node.byte_range()).unwrap_or_default();
        let inner = |quote: usize| text.get(quote..text.len().saturating_sub(1)).unwrap_or_default();
        match node.kind() {
            "command_name" | "concatenation" | "translated_string" => {
                let mut cursor = node.walk();
                let parts = node.children(&mut cursor).skip(usize::from(node.kind() == "translated_string"));
                parts.for_each(|part| self.append(part, source));
            }
            "word" | "number" | "variable_name" | "==" | "=~" if node.child_count() == 0 => {
                self.append_bare(text)
            }
            "raw_string" => self.text += inner(1),
            "ansi_c_string" if !text.contains('\\') => self.text += inner(2),
            "string" => {
                let mut cursor = node.walk();
                self.is_computed |=
                    node.named_children(&mut cursor).any(|part| part.kind() != "string_content");
                self.text += &unescape(inner(1), &['$', '`', '"', '\\']);
            }
            _ => {
                self.text += text;
                self.is_computed = true;
            }
        }
    }

    fn append_bare(&mut self, text: &str) {
        self.is_pattern |= self.text.is_empty() && text.starts_with('~');
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '\\' => self.text.extend(characters.next().filter(|&next| next != '\n')),
                _ => {
                    // Braces expand only around a list or a range, so `{}` and `HEAD@{1}` stay.
                    let ends_list = character == '}'
                        && self
                            .text
                            .rsplit_once('{')
                            .is_some_and(|(_, list)| list.contains(',') || list.contains(".."));
                    self.is_pattern |= ends_list || matches!(character, '*' | '?' | '[');
                    self.text.push(character);
                }
            }
        }
    }
}

/// Removes line continuations, and the backslash before each of `special`.
pub(crate) fn unescape(text: &str, special: &[char]) -> String {
    let (mut plain, mut characters) = (String::new(), text.chars().peekable());
    while let Some(character) = characters.next() {
        match characters.next_if(|next| character == '\\' && (*next == '\n' || special.contains(next))) {
            Some('\n') => {}
            escaped => plain.push(escaped.unwrap_or(character)),
        }
    }
    plain
}

/// The offset of each of `wanted` that no backslash escapes.
pub(crate) fn unescaped<'a>(text: &'a str, wanted: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let mut is_escaped = false;
    text.bytes().enumerate().filter_map(move |(at, byte)| {
        let is_found = !is_escaped && wanted.contains(&byte);
        is_escaped = !is_escaped && byte == b'\\';
        is_found.then_some(at)
    })
}
