//! JSON values that know their place in a description, so that every error can name it.
//!
//! Derived deserialisers would neither fold letter case nor suggest the nearest field, and
//! `serde_json::Value` would drop a repeated field in silence.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::names::{excerpt, recognise};
use crate::error::{Error, Result};

pub(super) struct Json<'a> {
    path: String,
    text: &'a str,
}

/// The fields of an object, under their known names. A field that is `null` counts as absent.
pub(super) struct Fields<'a> {
    path: String,
    values: BTreeMap<&'static str, Json<'a>>,
}

impl<'a> Json<'a> {
    pub(super) fn parse(name: &str, text: &'a str) -> Result<Self> {
        match serde_json::from_str::<&RawValue>(text) {
            Ok(value) => Ok(Self { path: name.into(), text: value.get() }),
            Err(_) if text.trim().is_empty() => Err(Error::Format(format!("the {name} is empty"))),
            Err(error) => {
                let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
                let rest = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
                let rest = excerpt(rest);
                Err(Error::Format(format!("the {name} is not valid JSON: {error}, at {rest:?}")))
            }
        }
    }

    pub(super) fn is_null(&self) -> bool {
        self.text == "null"
    }

    pub(super) fn boolean(&self) -> Result<bool> {
        self.read("true or false")
    }

    pub(super) fn text(&self) -> Result<String> {
        self.read("a string")
    }

    pub(super) fn number(&self) -> Result<f32> {
        let number = self.text.parse().ok().filter(|number: &f32| number.is_finite());
        number.ok_or_else(|| self.mismatch("a finite number"))
    }

    /// A count or a width. One too large for a `usize` is as good as the largest.
    pub(super) fn size(&self) -> Result<usize> {
        let size = self.whole().filter(|&size| size >= 0);
        let size = size.ok_or_else(|| self.mismatch("a whole number of at least 0"))?;
        Ok(size.try_into().unwrap_or(usize::MAX))
    }

    pub(super) fn offset(&self) -> Result<i64> {
        let offset = self.whole().and_then(|offset| offset.try_into().ok());
        offset.ok_or_else(|| self.mismatch("a whole number of at most 64 bits"))
    }

    pub(super) fn seed(&self) -> Result<u64> {
        let seed = self.whole().and_then(|seed| seed.try_into().ok());
        seed.ok_or_else(|| self.mismatch("a whole number from 0 to 2^64 - 1"))
    }

    pub(super) fn list(&self) -> Result<Vec<Self>> {
        let items = self.read::<Vec<&RawValue>>("a list")?.into_iter().enumerate();
        let item = |(index, value): (usize, &'a RawValue)| Self {
            path: format!("{}[{index}]", self.path),
            text: value.get(),
        };
        Ok(items.map(item).collect())
    }

    /// The fields of an object that may have only the `known` ones.
    pub(super) fn fields(&self, known: &[&'static str]) -> Result<Fields<'a>> {
        let mut values = BTreeMap::new();
        for (name, value) in self.read::<Members>("an object")?.0 {
            let name = recognise(&name, known, &format!("{} field", self.path))?;
            let path = format!("{}.{name}", self.path);
            if let Some(earlier) = values.insert(name, Self { path, text: value.get() }) {
                return Err(Error::presence(earlier.path, "this field once", "it twice"));
            }
        }
        values.retain(|_, value| !value.is_null());
        Ok(Fields { path: self.path.clone(), values })
    }

    /// The `type` of an object, and its fields. `types` has the other fields of each type.
    pub(super) fn typed(
        &self,
        types: &[(&'static str, &[&'static str])],
    ) -> Result<(&'static str, Fields<'a>)> {
        let names: Vec<_> = types.iter().map(|&(name, _)| name).collect();
        let fields_of = |is_chosen: &dyn Fn(&str) -> bool| {
            let chosen = types.iter().filter(|(name, _)| is_chosen(name));
            let known = chosen.flat_map(|(_, fields)| fields.iter().copied()).chain(["type"]);
            self.fields(&known.collect::<Vec<_>>())
        };
        let entries = self.read::<Members>("an object with a \"type\"")?.0;
        let Some((_, value)) = entries.iter().find(|(name, _)| name.eq_ignore_ascii_case("type"))
        else {
            // A misspelt "type" is better named than reported missing.
            fields_of(&|_| true)?;
            let expected = format!("one of {}", names.join(", "));
            return Err(Error::presence(format!("{}.type", self.path), expected, "none"));
        };
        let value = Self { path: format!("{}.type", self.path), text: value.get() };
        let name = recognise(&value.read::<String>("a string")?, &names, &value.path)?;
        Ok((name, fields_of(&|other| other == name)?))
    }

    pub(super) fn mismatch(&self, expected: &str) -> Error {
        let one_line: Vec<_> = self.text.split_whitespace().collect();
        Error::value(&self.path, expected, excerpt(&one_line.join(" ")))
    }

    /// Python writes the result of a division as `2.0`, so whole floats count.
    fn whole(&self) -> Option<i128> {
        let float = || self.text.parse().ok().filter(|number: &f64| number.fract() == 0.0);
        self.text.parse().ok().or_else(|| float().map(|number| number as i128))
    }

    fn read<T: Deserialize<'a>>(&self, expected: &str) -> Result<T> {
        serde_json::from_str(self.text).map_err(|_| self.mismatch(expected))
    }
}

impl<'a> Fields<'a> {
    pub(super) fn optional<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Json<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.values.get(name).map(read).transpose()
    }

    pub(super) fn required<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Json<'a>) -> Result<T>,
    ) -> Result<T> {
        let missing = || Error::presence(format!("{}.{name}", self.path), "this field", "none");
        self.optional(name, read)?.ok_or_else(missing)
    }
}

/// An object's fields in order, repeats included.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
