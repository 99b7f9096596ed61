//! Profiles as JSON.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Profile;
use crate::case::text::decode;
use crate::error::{Error, Result};

const VERSION: u64 = 1;

/// All that every version has in common.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Versioned {
    version: u64,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct File {
    version: u64,
    adapter: String,
    choices: Vec<Choice>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Choice {
    family: String,
    most_head_size: usize,
    configuration: String,
}

impl Profile {
    /// Reads a profile's file, in UTF-8 or UTF-16. It needs the feature `profile`.
    ///
    /// Whether the profile suits a device is for `Engine::with_profile` to say.
    pub fn from_json(file: &[u8]) -> Result<Self> {
        let text = decode(file).map_err(|_| damaged("it is not text in UTF-8 or UTF-16"))?;
        let Versioned { version } = parse(&text)?;
        if version != VERSION {
            let expected = format!("{VERSION} (run `tune` again with this release)");
            return Err(Error::value("the profile's version", expected, version));
        }
        let File { adapter, choices, .. } = parse(&text)?;
        let mut profile = Self { adapter, pins: Vec::new() };
        for (earlier, Choice { family, most_head_size, configuration }) in
            choices.iter().enumerate()
        {
            profile = profile.with(family, *most_head_size, configuration);
            if profile.pins.len() == earlier {
                let cause = format!("it has two choices for {family} up to {most_head_size}");
                return Err(damaged(cause));
            }
        }
        Ok(profile)
    }

    /// The text of a profile's file. It needs the feature `profile`.
    pub fn to_json(&self) -> String {
        let choices = self.pins.iter().cloned().map(|pin| Choice {
            family: pin.family,
            most_head_size: pin.most_head_size,
            configuration: pin.configuration,
        });
        let file =
            File { version: VERSION, adapter: self.adapter.clone(), choices: choices.collect() };
        serde_json::to_string_pretty(&file).expect("strings and integers are valid JSON") + "\n"
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Format(format!("the profile is damaged: {cause}"))
}
