//! The model's chat template, run with the settings and variables that transformers gives it.

use anyhow::{Context, Result};
use example_support::Files;
use jiff::ZonedDateTime;
use jiff::fmt::strtime;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, context};
use minijinja_contrib::pycompat;
use serde_json::Value;

const NAME: &str = "chat_template";

pub(crate) struct Template(Environment<'static>);

impl Template {
    /// A model that was not trained to chat has none.
    pub(crate) fn read(files: &Files) -> Result<Option<Self>> {
        let settings = match files.contains("tokenizer_config.json") {
            true => files.json("tokenizer_config.json")?,
            false => Value::Null,
        };
        let source = match files.contains("chat_template.jinja") {
            true => Some(files.text("chat_template.jinja")?),
            false => default_source(&settings[NAME])?.map(str::to_owned),
        };
        let template = source.map(|source| Self::new(source, &settings));
        template.transpose().context("could not use the model's chat template")
    }

    fn new(source: String, settings: &Value) -> Result<Self> {
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_unknown_method_callback(pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |message: String| {
            Err::<(), _>(Error::new(ErrorKind::InvalidOperation, message))
        });
        jinja.add_function("strftime_now", strftime_now);
        for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
            if let Some(text) = settings[name].as_str().or(settings[name]["content"].as_str()) {
                jinja.add_global(name, text);
            }
        }
        jinja.add_template_owned(NAME, source)?;
        Ok(Self(jinja))
    }

    pub(crate) fn render(&self, prompt: &str) -> Result<String> {
        Ok(self.0.get_template(NAME)?.render(context! {
            messages => vec![context! { role => "user", content => prompt }],
            add_generation_prompt => true,
            tools => (),
            documents => (),
        })?)
    }
}

/// The local time. Without it, Llama 3.2's template tells the model a fixed date.
fn strftime_now(format: &str) -> Result<String, Error> {
    strtime::format(format, &ZonedDateTime::now()).map_err(|cause| {
        Error::new(ErrorKind::InvalidOperation, format!("strftime_now({format:?}): {cause}"))
    })
}

/// The setting is one template, or a list of named ones.
fn default_source(setting: &Value) -> Result<Option<&str>> {
    let source = match setting {
        Value::Null => return Ok(None),
        Value::Array(named) => {
            let default = named.iter().find(|entry| entry["name"] == "default");
            default.and_then(|entry| entry["template"].as_str())
        }
        one => one.as_str(),
    };
    source.map(Some).context("the chat_template of tokenizer_config.json has no default template")
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn rendered(source: &str) -> Result<String> {
        Template::new(source.into(), &Value::Null)?.render("a prompt")
    }

    fn system_time(format: &str) -> String {
        let output = Command::new("date").arg(format!("+{format}")).env("LC_ALL", "C").output();
        String::from_utf8(output.unwrap().stdout).unwrap().trim_end().into()
    }

    #[test]
    fn a_template_that_looks_for_the_clock_gets_the_local_time() {
        for format in ["%d %b %Y", "%B %d, %Y", "%Y-%m-%d %H:%M"] {
            let call = format!("{{{{ strftime_now({format:?}) }}}}");
            let source = ["{% if strftime_now is defined %}", &call, "{% else %}fixed{% endif %}"];
            // The minute may change meanwhile.
            let (before, found) = (system_time(format), rendered(&source.concat()).unwrap());
            assert!([before, system_time(format)].contains(&found), "{found}");
        }
    }

    #[test]
    fn a_bad_time_format_is_named() {
        let error = rendered("{{ strftime_now('%Y %') }}").unwrap_err().to_string();
        assert!(error.contains(r#"strftime_now("%Y %")"#), "{error}");
    }
}
