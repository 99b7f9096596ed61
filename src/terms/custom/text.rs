//! Keeps the caller's text the one function that it was given as.
//!
//! With its comments gone and its braces balanced, a body cannot end its function. It is then checked
//! in a module that has nothing but its readers, so it can name nothing of a kernel.

use super::reader::Reader;
use crate::error::{Error, Result};
use crate::runtime::{Mistake, Runtime};

/// Kernels repeat a function for each of a thread's pairs.
const MOST_BYTES: usize = 16 << 10;
/// Of one statement. Compilers recurse over an expression, and a longer one could overflow the stack.
const MOST_OPERATORS: usize = 256;
const EXPECTED: &str = "the body of a WGSL function";

#[derive(Debug)]
pub(super) struct Function {
    pub(super) name: &'static str,
    /// With no comment, and with the caller's lines.
    body: String,
}

impl Function {
    pub(super) fn new(name: &'static str, text: &str) -> Result<Self> {
        if text.len() > MOST_BYTES {
            return Err(Error::limit(
                format!("the custom {name}"),
                format!("at most {MOST_BYTES} bytes"),
                text.len(),
            ));
        }
        let (body, is_closed) = without_comments(text.trim_start_matches('\u{feff}'));
        let function = Self { name, body };
        if !is_closed {
            return Err(function.mistake(usize::MAX, "a comment that does not end"));
        }
        if function.body.trim().is_empty() {
            return Err(function.mistake(1, "no code (it must return a value)"));
        }
        let (mut open_lines, mut operators) = (Vec::new(), 0);
        for (line, text) in (1..).zip(function.body.lines()) {
            // Threads reach a function at different times, so none may wait for the others in it.
            if ["workgroupBarrier", "storageBarrier", "textureBarrier"]
                .iter()
                .any(|word| mentions(text, word))
            {
                return Err(function.mistake(line, "a barrier"));
            }
            for letter in text.chars() {
                match letter {
                    '{' => open_lines.push(line),
                    '}' if open_lines.is_empty() => {
                        return Err(function.mistake(line, "a } that ends the function"));
                    }
                    '}' => drop(open_lines.pop()),
                    ';' => operators = 0,
                    _ => operators += usize::from("+-*/%&|^<>!~([.".contains(letter)),
                }
                if operators > MOST_OPERATORS {
                    return Err(function.mistake(line, "a very long statement (split it with let)"));
                }
            }
        }
        match open_lines.pop() {
            Some(line) => Err(function.mistake(line, "a { with no }")),
            None => Ok(function),
        }
    }

    pub(super) fn body(&self) -> &str {
        &self.body
    }

    pub(super) fn mentions(&self, word: &str) -> bool {
        mentions(&self.body, word)
    }

    /// Whether it calls a function. A variable may have the same name.
    pub(super) fn calls(&self, name: &str) -> bool {
        self.body.match_indices(name).any(|(start, _)| {
            let (before, after) = (&self.body[..start], &self.body[start + name.len()..]);
            !before.ends_with(is_in_word) && after.trim_start().starts_with('(')
        })
    }

    /// The function that kernels call. If it may misread an integer, that shows in its result.
    pub(super) fn source(&self, may_misread: bool) -> String {
        if !may_misread {
            return self.with_body("given", &self.body);
        }
        let (score, result) = match self.name {
            // The pair must stay, for its score to become NaN.
            "visible" => ("", "given | has_misread"),
            _ => ("score, ", "spoiled_if_misread(given)"),
        };
        let call = format!("unguarded_{}({score}item, head, i, j)", self.name);
        let guard =
            format!("    has_misread = false;\n    let given = {call};\n    return {result};");
        self.with_body("unguarded", &self.body) + &self.with_body("given", &guard)
    }

    /// A function with this one's arguments and result. Its body starts on its second line.
    fn with_body(&self, prefix: &str, body: &str) -> String {
        let score = if self.name == "visible" { "" } else { "score: f32, " };
        let result = self.result();
        format!(
            "fn {prefix}_{}({score}item: i32, head: i32, i: i32, j: i32) -> {result} {{\n{body}\n}}\n",
            self.name
        )
    }

    pub(super) fn check(&self, runtime: &Runtime, readers: &[Reader]) -> Result<()> {
        let stand_ins = readers.iter().map(Reader::stand_in);
        let score = if self.name == "visible" { "" } else { "0.0, " };
        // An entry point may not be called, and it shows what a compute shader must not do.
        let main = format!(
            "@compute @workgroup_size(1) fn main() {{ _ = given_{}({score}0, 0, 0, 0); }} ",
            self.name
        );
        let module = stand_ins.collect::<String>() + &main + &self.source(false);
        runtime.device.check(&module).map_err(|mistake| self.explained(&mistake))
    }

    /// A compiler's complaint about the checked module, in the caller's terms.
    fn explained(&self, Mistake { line, message }: &Mistake) -> Error {
        let known_line = line.filter(|&line| line >= 2).map(|line| line - 1);
        let line = known_line.unwrap_or(usize::MAX);
        if ["expected `;`", "expected ';'"].iter().any(|words| message.contains(words))
            && let Some(before) = self.unended_line_before(line)
        {
            return self.mistake(before, "a statement with no ; at its end");
        }
        if ["`return`", "missing return"].iter().any(|words| message.contains(words)) {
            let result = self.result();
            return self.mistake(line, &format!("a path that does not return a value of {result}"));
        }
        let mixes_numbers = mentions(message, "f32") && mentions(message, "i32");
        let hint = if mixes_numbers { ": convert one, as in f32(i - j)" } else { "" };
        let what = format!("{message:.120}{hint}");
        match known_line {
            Some(line) => self.mistake(line, &what),
            None => Error::value(format!("the custom {}", self.name), EXPECTED, what),
        }
    }

    /// Compilers notice a missing `;` only at the next word, which may be on a later line.
    fn unended_line_before(&self, line: usize) -> Option<usize> {
        let earlier = (1..line).zip(self.body.lines().map(str::trim_end));
        let (number, text) = earlier.filter(|(_, text)| !text.is_empty()).last()?;
        text.ends_with(|letter| is_in_word(letter) || ").]".contains(letter)).then_some(number)
    }

    fn result(&self) -> &'static str {
        if self.name == "visible" { "bool" } else { "f32" }
    }

    /// At a line of the body, or at its last.
    fn mistake(&self, line: usize, what: &str) -> Error {
        let lines: Vec<_> = self.body.trim_end().lines().collect();
        let line = line.min(lines.len()).max(1);
        let text = lines.get(line - 1).map_or("", |text| text.trim());
        let argument = format!("the custom {}, line {line}", self.name);
        let place = if text.is_empty() {
            String::new()
        } else {
            format!(", in {:?}", format!("{text:.80}"))
        };
        Error::value(argument, EXPECTED, format!("{what:.160}{place}"))
    }
}

fn mentions(text: &str, word: &str) -> bool {
    text.split(|letter| !is_in_word(letter)).any(|found| found == word)
}

pub(super) fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The text with a space for each comment, and `\n` for each of WGSL's line breaks. Also whether its
/// last comment ends.
fn without_comments(text: &str) -> (String, bool) {
    let text = text
        .replace("\r\n", "\n")
        .replace(['\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'], "\n");
    let (mut code, mut depth, mut letters) = (String::new(), 0, text.chars().peekable());
    while let Some(letter) = letters.next() {
        match (letter, letters.peek()) {
            ('/', Some('/')) if depth == 0 => {
                while letters.next_if(|&next| next != '\n').is_some() {}
            }
            // Block comments nest.
            ('/', Some('*')) | ('*', Some('/')) if letter == '/' || depth > 0 => {
                depth += if letter == '/' { 1 } else { -1 };
                letters.next();
                code.push(' ');
            }
            _ if depth == 0 || letter == '\n' => code.push(letter),
            _ => {}
        }
    }
    (code, depth == 0)
}
