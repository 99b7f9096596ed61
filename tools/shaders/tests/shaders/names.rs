//! The host and the templates must agree on their variables' names, also in variants that the
//! catalogue does not reach.

use std::collections::BTreeSet;
use std::fs;

use minijinja::Environment;

use crate::catalogue::files;

/// What `Shader::render` gives every template.
const COMMON: [&str; 5] = ["binding", "param", "plain_threads", "tensors", "writable"];

#[test]
fn some_template_reads_each_name_that_the_host_defines() {
    let read = read_names();
    let unread = Vec::from_iter(host_names().into_iter().filter(|name| !read.contains(name)));
    assert!(unread.is_empty(), "no template reads {unread:?}");
}

#[test]
fn something_defines_each_name_that_a_template_reads() {
    let mut known = host_names();
    known.extend(COMMON.map(String::from));
    known.extend(Environment::new().globals().map(|(name, _)| name.to_owned()));
    // An included fragment shares what it sets.
    known.extend(bound_names(&["set"]));
    let unknown = Vec::from_iter(read_names().into_iter().filter(|name| !known.contains(name)));
    assert!(unknown.is_empty(), "nothing defines {unknown:?}");
}

#[test]
fn nothing_hides_a_name_of_the_host() {
    let (host, common) = (host_names(), BTreeSet::from(COMMON.map(String::from)));
    let bound = bound_names(&["set", "with", "for", "macro", "call"]);
    let hidden = &(&bound & &(&host | &common)) | &(&host & &common);
    assert!(hidden.is_empty(), "{hidden:?} would be hidden");
}

fn sources(folder: &str, extension: &str) -> Vec<String> {
    files(folder, extension).iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The names that stand in a call of `define`. Those that reach it through a variable are hook
/// lists, or have a default.
fn host_names() -> BTreeSet<String> {
    let defaults = BTreeSet::from_iter(statements().iter().filter_map(|tag| defaulted(tag)));
    let mut names = BTreeSet::new();
    for source in sources("src", "rs") {
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let pieces = Vec::from_iter(code.split('"'));
        for [before, text] in pieces.array_windows() {
            let is_name = words(text).eq([*text]);
            let is_defined = before.trim_end().ends_with(".define(") || text.ends_with("_hooks");
            if is_name && (is_defined || defaults.contains(*text)) {
                names.insert((*text).to_owned());
            }
        }
    }
    names
}

/// What templates take from outside themselves. To give a name a default is not to read it.
fn read_names() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for source in sources("shaders", "wgsl") {
        // minijinja does not look for names in an `include`.
        let source = source.replace("{% include ", "{% set _ = ");
        let lines = source.lines().filter(|line| !line.contains(" | default("));
        let (environment, source) = (Environment::new(), Vec::from_iter(lines).join("\n"));
        names.extend(environment.template_from_str(&source).unwrap().undeclared_variables(false));
    }
    names
}

/// What lies between each `{%` and its `%}`.
fn statements() -> Vec<String> {
    let inside = |rest: &str| rest.split("%}").next().unwrap().trim_matches(['-', ' ']).to_owned();
    let sources = sources("shaders", "wgsl");
    sources.iter().flat_map(|source| source.split("{%").skip(1).map(inside)).collect()
}

/// The name in `set name = name | default(...)`.
fn defaulted(statement: &str) -> Option<String> {
    let name = words(statement).nth(1)?;
    statement.starts_with(&format!("set {name} = {name} | default(")).then(|| name.to_owned())
}

/// The names that statements with these keywords give a value, other than a default.
fn bound_names(keywords: &[&str]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for statement in statements().iter().filter(|statement| defaulted(statement).is_none()) {
        let end = match words(statement).next().filter(|keyword| keywords.contains(keyword)) {
            Some("set" | "with") => "=",
            Some("for") => " in ",
            Some("macro") => ")",
            Some("call") if statement.starts_with("call(") => ")",
            _ => continue,
        };
        names.extend(words(statement.split(end).next().unwrap()).skip(1).map(String::from));
    }
    names
}
