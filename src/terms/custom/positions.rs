//! Tells from its text whether a function takes `i` and `j` for positions, or only to find tokens.
//!
//! In a tree of drafts they are slots, which index a tensor rightly, but give wrong distances.

use std::collections::HashMap;

use super::text::{Function, is_in_word};

/// Longer definitions match no distance, and nested ones could grow without bound.
const MOST_INLINED_TOKENS: usize = 8;

impl Function {
    pub(super) fn goes_by_position(&self) -> bool {
        let tokens = tokens(self.body());
        // A tree's visibility function must compare slots with that of its root. A score need not.
        takes_distance(&tokens) || (self.name != "visible" && has_place_outside_index(&tokens))
    }
}

/// Words and single symbols.
fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len());
        let (token, after) = rest.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}

fn is_reader(token: &str) -> bool {
    token.starts_with("user_") || token.starts_with("int_")
}

/// Puts each short definition, such as that of `let first = i - 8;`, in the place of its name.
fn inline_names<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
    let mut definitions = HashMap::<&str, Vec<&str>>::new();
    let mut inlined = Vec::new();
    for statement in tokens.split_inclusive(|&token| [";", "{", "}"].contains(&token)) {
        let (name, rest) = match statement {
            ["let" | "var", name, ":", rest @ ..] | ["let" | "var", name, rest @ ..] => {
                (Some(*name), rest)
            }
            _ => (None, statement),
        };
        let start = inlined.len();
        for token in rest {
            inlined.extend(definitions.get(token).map_or(std::slice::from_ref(token), |own| own));
        }
        if let (Some(name), [value @ .., _]) = (name, &inlined[start..])
            && value.len() <= MOST_INLINED_TOKENS
        {
            definitions.insert(name, value.to_vec());
        }
    }
    inlined
}

/// Finds `i - j`, `j > i - n` and `j + n > i`, either way round and through casts and names.
fn takes_distance(tokens: &[&str]) -> bool {
    let is_kept = |token: &&str| !["(", ")", "=", "f32", "i32", "u32"].contains(token);
    let tokens: Vec<_> = tokens.iter().copied().filter(is_kept).collect();
    let tokens = inline_names(&tokens);
    (0..tokens.len()).any(|start| {
        let is_index = start > 0 && is_reader(tokens[start - 1]);
        match tokens[start..] {
            ["i", "-", "j", ..] | ["j", "-", "i", ..] => true,
            _ if is_index => false,
            // Both are counted from the root.
            ["i" | "j", "+" | "-", first, "<" | ">", "i" | "j", "+" | "-", second, ..] => {
                first != second
            }
            [first @ ("i" | "j"), "<" | ">", second @ ("i" | "j"), "+" | "-", ..]
            | [first @ ("i" | "j"), "+" | "-", _, "<" | ">" | "-", second @ ("i" | "j"), ..] => {
                first != second
            }
            _ => false,
        }
    })
}

/// Whether `i` or `j` stands anywhere but in the arguments of a tensor's reader.
fn has_place_outside_index(tokens: &[&str]) -> bool {
    // The open brackets from a reader's on.
    let mut depth = 0_usize;
    tokens.iter().enumerate().any(|(index, &token)| {
        match token {
            "(" if depth > 0 || (index > 0 && is_reader(tokens[index - 1])) => depth += 1,
            ")" => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && matches!(token, "i" | "j")
    })
}

#[cfg(test)]
mod tests {
    use super::Function;

    #[test]
    fn distances_are_told_from_indices() {
        let functions = [
            ("visible", "return j < 50 || user_tree(i - 50, j - 50) > 0.0;", false),
            ("visible", "return j <= i && (j < 5 || i == j);", false),
            ("visible", "let a = i - 5; return user_tree(a * 7 + j - 5) > 0.0;", false),
            ("visible", "return int_at(i) - int_at(j) < 8 && j - 5 <= i - 5; // i - j", false),
            ("visible", "return abs(j-i) < 8;", true),
            ("visible", "return j >= i - 8;", true),
            ("visible", "return j + reach > i;", true),
            ("visible", "return f32(i) - f32(j) < user_reach(head);", true),
            ("visible", "let first = i - 8; return j >= first;", true),
            ("visible", "var query: i32 = i; let key = j; return query - key < 8;", true),
            ("visible", "let a = i - 5; let b = j - 5; return a - b < 8;", true),
            (
                "visible",
                "let a = i - 5; let b = j - 5; return b <= a && user_tree(a, b) > 0.0;",
                false,
            ),
            ("score", "return score / user_temperature(head);", false),
            ("score", "return score + user_gate(item, (i)) - user_gate(item, j);", false),
            ("score", "return score + user_bias(i - j);", true),
            ("score", "return score * user_gain(head) * log(f32(i + 2));", true),
        ];
        for (name, text, expected) in functions {
            assert_eq!(Function::new(name, text).unwrap().goes_by_position(), expected, "{text}");
        }
    }
}
