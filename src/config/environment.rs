//! A client's environment variables, sent to the daemon so that agents and checks inherit the
//! user's shell environment.

use std::ffi::{OsStr, OsString};
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::platform::unix::{OsStrExt, OsStringExt};

/// Names are unique. Values may be secrets, so `Debug` omits them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment(Vec<(OsString, OsString)>);

impl Environment {
    pub fn from_process() -> Self {
        std::env::vars_os().collect()
    }

    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.find_index(name.as_ref()).ok().map(|index| self.0[index].1.as_os_str())
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        let name = name.into();
        match self.find_index(&name) {
            Ok(index) => self.0[index].1 = value.into(),
            Err(index) => self.0.insert(index, (name, value.into())),
        }
    }

    pub fn remove(&mut self, name: impl AsRef<OsStr>) {
        if let Ok(index) = self.find_index(name.as_ref()) {
            self.0.remove(index);
        }
    }

    /// Sorted by name.
    pub fn as_pairs(&self) -> &[(OsString, OsString)] {
        &self.0
    }

    fn find_index(&self, name: &OsStr) -> Result<usize, usize> {
        self.0.binary_search_by(|(known, _)| known.as_os_str().cmp(name))
    }
}

/// For a duplicate name the first value wins, as with `getenv`.
impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(OsString, OsString)> =
            pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        Self(pairs)
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Environment({} variables)", self.0.len())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum EncodedOsString {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<&OsString> for EncodedOsString {
    fn from(value: &OsString) -> Self {
        value
            .to_str()
            .map_or_else(|| Self::Bytes(value.as_bytes().into()), |it| Self::Text(it.into()))
    }
}

impl From<EncodedOsString> for OsString {
    fn from(value: EncodedOsString) -> Self {
        match value {
            EncodedOsString::Text(text) => text.into(),
            EncodedOsString::Bytes(bytes) => Self::from_vec(bytes),
        }
    }
}

impl Serialize for Environment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(
            self.0
                .iter()
                .map(|(name, value)| (EncodedOsString::from(name), EncodedOsString::from(value))),
        )
    }
}

impl<'de> Deserialize<'de> for Environment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<(EncodedOsString, EncodedOsString)>::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_non_utf8_values_are_serialized_as_bytes() {
        let mut environment = Environment::from_iter([("B", "é")]);
        environment.set("A", OsStr::from_bytes(b"\xff"));
        let json = serde_json::to_string(&environment).unwrap();
        assert_eq!(json, r#"[["A",[255]],["B","é"]]"#);
        assert_eq!(serde_json::from_str::<Environment>(&json).unwrap(), environment);
    }

    #[test]
    fn variable_names_are_unique() {
        let mut environment = Environment::from_iter([("A", "1"), ("B", "2"), ("A", "3")]);
        assert_eq!(environment.get("A"), Some(OsStr::new("1")));
        environment.set("B", "secret");
        environment.remove("A");
        assert_eq!(environment.as_pairs(), [("B".into(), "secret".into())]);
        assert_eq!(format!("{environment:?}"), "Environment(1 variables)");
    }
}
