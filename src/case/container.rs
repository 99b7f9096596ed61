//! The safetensors file around a case.

use std::collections::{BTreeMap, HashMap};

use safetensors::{SafeTensorError, SafeTensors};

use super::names::{excerpt, tensor_name, user_input, user_name};
use super::tensor::StoredTensor;
use crate::error::{Error, Result};
use crate::spec::Input;
use crate::tensor::too_many_axes;

/// The first bytes of files that get mistaken for safetensors.
const OTHER_FORMATS: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "a zip archive, as torch.save and numpy.savez write"),
    (b"\x93NUMPY", "a NumPy .npy file"),
    (b"GGUF", "a GGUF file"),
    (b"\x89HDF", "an HDF5 file"),
    (b"\x1f\x8b\x08", "a gzip archive"),
    (b"\x80\x04\x95", "a Python pickle"),
    (b"version https://git-lfs", "a Git LFS pointer, not the file that it stands for"),
];

/// A file's tensors under their usual names, and its metadata.
pub(super) struct Container<'a> {
    tensors: BTreeMap<&'static str, StoredTensor<'a>>,
    /// The caller's own, each with its name after `user_`, and the input that it becomes.
    pub(super) users: Vec<(String, Input, StoredTensor<'a>)>,
    metadata: HashMap<String, String>,
}

impl<'a> Container<'a> {
    pub(super) fn read(file: &'a [u8]) -> Result<Self> {
        let invalid =
            |error| Error::Format(format!("not valid safetensors: {}", reason(file, &error)));
        let (_, header) = SafeTensors::read_metadata(file).map_err(invalid)?;
        let mut stored = SafeTensors::deserialize(file).map_err(invalid)?.tensors();
        // The order of a hash map would make the first error differ from run to run.
        stored.sort_by(|(first, _), (second, _)| first.cmp(second));

        let mut spellings = BTreeMap::new();
        let mut tensors = BTreeMap::new();
        let mut users = Vec::new();
        for (spelling, view) in stored {
            if let Some(name) = user_name(&spelling) {
                let input = user_input(users.len(), &spelling)?;
                if view.shape().len() > 4 {
                    return Err(too_many_axes(excerpt(&spelling), view.shape()));
                }
                users.push((name.to_owned(), input, StoredTensor::new("a user_ tensor", view)));
                continue;
            }
            let name = tensor_name(&spelling)?;
            if let Some(earlier) = spellings.insert(name, spelling.clone()) {
                let found = format!("both {earlier:?} and {spelling:?}");
                return Err(Error::presence(name, "one tensor", found));
            }
            tensors.insert(name, StoredTensor::new(name, view));
        }
        Ok(Self { tensors, users, metadata: header.metadata().clone().unwrap_or_default() })
    }

    pub(super) fn tensor(&self, name: &str) -> Option<&StoredTensor<'a>> {
        self.tensors.get(name)
    }

    /// The metadata under `key`, in any letter case.
    fn metadata(&self, key: &str) -> Result<Option<&str>> {
        let mut entries = self.metadata.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key));
        match (entries.next(), entries.next()) {
            (Some(_), Some(_)) => {
                Err(Error::presence(key, "one metadata entry", "several in different letter cases"))
            }
            (entry, _) => Ok(entry.map(|(_, value)| value.as_str())),
        }
    }

    /// The same, but with no such entry, one that `is_meant` by its name and value is refused.
    /// Ignoring it would run another problem than the file's author wrote.
    pub(super) fn spelt_metadata(
        &self,
        key: &str,
        is_meant: impl Fn(&str, &str) -> bool,
    ) -> Result<Option<&str>> {
        let value = self.metadata(key)?;
        let others =
            self.metadata.iter().filter(|(name, own)| value.is_none() && is_meant(name, own));
        match others.map(|(name, _)| excerpt(name)).min() {
            Some(name) => Err(Error::Format(format!(
                "unknown metadata key {name:?}: its value belongs under {key:?}"
            ))),
            None => Ok(value),
        }
    }
}

/// Why a file is not safetensors, in a user's terms where they can be found.
fn reason(file: &[u8], error: &SafeTensorError) -> String {
    let size = file.len();
    let opens_header = file.get(8) == Some(&b'{');
    let other_format = OTHER_FORMATS.iter().find(|(magic, _)| file.starts_with(magic));
    match (error, other_format) {
        _ if file.is_empty() => "the file is empty".into(),
        (_, Some((_, format))) if !opens_header => format!("it is {format}"),
        (SafeTensorError::HeaderTooSmall, _) => {
            format!("it is cut off, with only {size} of the 8 bytes that give the header's length")
        }
        _ if !opens_header && size > 8 => {
            "it is in another format, with no JSON header after its first 8 bytes".into()
        }
        (SafeTensorError::InvalidHeaderLength, _) => {
            format!("it is cut off within its header, after {size} bytes")
        }
        (SafeTensorError::MetadataIncompleteBuffer, _) => format!(
            "its {size} bytes are not what its header lists, so it is cut off or has bytes added"
        ),
        _ => error.to_string(),
    }
}
