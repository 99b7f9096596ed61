//! Turns a rendered template into a WGSL module that has only what its entry point uses.
//!
//! Shared fragments offer more functions than any one shader calls, and each declares the parameters
//! that it reads. This drops the functions that nothing reaches, and gathers the parameters that are
//! left into `struct Params`. It relies on the templates' layout: a declaration starts in the first
//! column, and so does the brace that ends a function.

use std::collections::{HashMap, HashSet};

/// Starts a line that declares a parameter.
pub(super) const PARAM_MARK: &str = "@param ";

/// If a shader has this function, `main` ends by calling it.
const ENDING: &str = "after_main";
const ENDING_CALL: &str = "    after_main();";

pub(super) struct Linked {
    pub(super) source: String,
    /// The fields of `Params` with their types, in order.
    pub(super) params: Vec<String>,
}

/// A declaration, with the comment above it.
struct Item<'a> {
    kind: Declared<'a>,
    comment: Vec<&'a str>,
    code: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Declared<'a> {
    Function(&'a str),
    Param {
        name: &'a str,
        declaration: &'a str,
    },
    /// Always kept.
    Other,
}

/// `kept` names functions that stay, as if `main` called them.
pub(super) fn link(rendered: &str, kept: &[String]) -> Linked {
    let mut items = items(rendered);
    if items.iter().any(|item| item.kind == Declared::Function(ENDING))
        && let Some(main) = items.iter_mut().find(|item| item.kind == Declared::Function("main"))
    {
        main.code.insert(main.code.len() - 1, ENDING_CALL);
    }
    let used = used_names(&items, kept);
    let (mut source, mut fields) = (String::new(), Vec::new());
    for Item { kind, comment, code } in &items {
        match *kind {
            Declared::Param { name, declaration } if used.contains(&*format!("params.{name}")) => {
                fields.push((declaration, comment));
            }
            Declared::Function(name) if !used.contains(name) => {}
            Declared::Param { .. } => {}
            // Directives must come first.
            Declared::Other if code[0].starts_with("enable ") => {
                source = format!("{}\n{source}", code[0])
            }
            Declared::Other if comment.is_empty() && code == &[""] && source.ends_with("\n\n") => {}
            _ => source.extend(comment.iter().chain(code).flat_map(|line| [line, "\n"])),
        }
    }
    // With quads first, no field needs padding.
    fields.sort_by_key(|(declaration, _)| !declaration.contains("vec4"));
    source += "\nstruct Params {\n";
    for (declaration, comment) in &fields {
        source.extend(comment.iter().flat_map(|line| ["    ", line, "\n"]));
        source.extend(["    ", declaration, ",\n"]);
    }
    source += "}\n";
    Linked {
        source,
        params: fields.into_iter().map(|(declaration, _)| declaration.into()).collect(),
    }
}

fn items(rendered: &str) -> Vec<Item<'_>> {
    let (mut items, mut comment) = (Vec::new(), Vec::new());
    let mut lines = rendered.lines();
    while let Some(line) = lines.next() {
        let mut code = vec![line];
        let kind = if line.starts_with("//") {
            comment.push(line);
            continue;
        } else if let Some(declaration) = line.strip_prefix(PARAM_MARK) {
            Declared::Param { name: names(declaration).next().unwrap_or_default(), declaration }
        } else if let Some(signature) = line.strip_prefix("fn ") {
            while code.last() != Some(&"}")
                && let Some(line) = lines.next()
            {
                code.push(line);
            }
            Declared::Function(names(signature).next().unwrap_or_default())
        } else {
            Declared::Other
        };
        items.push(Item { kind, comment: std::mem::take(&mut comment), code });
    }
    items
}

/// The names in `main` and in the functions that it reaches. A parameter's is `params.<name>`.
fn used_names<'a>(items: &[Item<'a>], kept: &'a [String]) -> HashSet<&'a str> {
    let functions = items.iter().filter_map(|item| match item.kind {
        Declared::Function(name) => Some((name, &item.code)),
        _ => None,
    });
    let mut unreached: HashMap<_, _> = functions.collect();
    let mut used: HashSet<_> = kept.iter().map(String::as_str).chain(["main"]).collect();
    let mut pending: Vec<_> = used.iter().filter_map(|name| unreached.remove(name)).collect();
    while let Some(code) = pending.pop() {
        for name in code.iter().flat_map(|line| names(line)) {
            if used.insert(name) {
                pending.extend(unreached.remove(name));
            }
        }
    }
    used
}

/// The names in a line's code, without the fields that follow them, except for that of `params`.
fn names(line: &str) -> impl Iterator<Item = &str> {
    let code = line.split("//").next().unwrap_or_default();
    let paths = code.split(|letter: char| !letter.is_alphanumeric() && !"_.".contains(letter));
    paths.filter(|path| !path.is_empty()).map(|path| {
        let kept_dots = usize::from(path.starts_with("params."));
        path.match_indices('.').nth(kept_dots).map_or(path, |(end, _)| &path[..end])
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_main_reaches_is_kept() {
        let linked = super::link(
            "@param scale: f32\n@param spare: u32\n// Of the block.\n@param shape: vec4u\n\
             fn unused() -> u32 {\n    return params.spare;\n}\n\
             fn scaled() -> f32 {\n    return params.scale; // not unused()\n}\n\
             fn main() {\n    _ = scaled() * f32(params.shape.x);\n}\n",
            &[],
        );
        assert_eq!(linked.params, ["shape: vec4u", "scale: f32"]);
        assert!(linked.source.contains("fn scaled") && !linked.source.contains("fn unused"));
        assert!(
            linked.source.ends_with("// Of the block.\n    shape: vec4u,\n    scale: f32,\n}\n")
        );
    }
}
