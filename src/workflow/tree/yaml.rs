//! YAML as a tree.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::DiagnosticCollector;
use crate::document::{Node, Value};

/// The library's own limit overflows a thread's stack of 2 MiB in a debug build.
const MAX_YAML_DEPTH: usize = 16;
/// Aliases can expand a small file to millions of nodes.
const MAX_YAML_NODES: usize = 50_000;

pub(super) fn parse(text: &str, collector: &DiagnosticCollector<'_>) -> Option<Node> {
    let budget = serde_saphyr::budget! { max_depth: MAX_YAML_DEPTH, max_nodes: MAX_YAML_NODES };
    let options = serde_saphyr::options! {
        strict_booleans: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        budget: budget,
    };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(value) => Some(Node { line: 1, value }),
        Err(error) => {
            let line = error.location().map_or(1, |location| location.line() as usize);
            let cause =
                error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
            collector.add_error(line, format!("This is not valid YAML: {cause}."));
            None
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlVisitor)
    }
}

struct YamlVisitor;

macro_rules! visit_as_text {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E>(self, scalar: $scalar) -> Result<Value, E> {
            Ok(Value::Text(scalar.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for YamlVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_as_text!(visit_str: &str, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_bool<E>(self, boolean: bool) -> Result<Value, E> {
        Ok(Value::Boolean(boolean))
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut nodes = Vec::new();
        while let Some(item) = items.next_element::<serde_saphyr::Spanned<Value>>()? {
            nodes.push(Node { line: item.referenced.line() as usize, value: item.value });
        }
        Ok(Value::List(nodes))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<serde_saphyr::Spanned<String>, Value>()? {
            entries.push((key.value, Node { line: key.referenced.line() as usize, value }));
        }
        Ok(Value::Table(entries))
    }
}
