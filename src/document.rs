//! A tree of values with line numbers, and the TOML parser that settings and workflow files share.

use toml::de::{DeTable, DeValue};

use crate::text::to_single_line;

#[derive(Debug)]
pub struct Node {
    /// 1-based. For a table's entry, the line of its key.
    pub line: usize,
    pub value: Value,
}

#[derive(Debug)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Text(String),
    /// The text of a float, a date, or an integer outside the range of `i64`.
    OtherScalar(String),
    List(Vec<Node>),
    /// Entries are in source order.
    Table(Vec<(String, Node)>),
}

#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

/// Returns the root table of `text`, or every syntax error in it (at least one).
pub fn parse_toml(text: &str) -> Result<Node, Vec<SyntaxError>> {
    let newline_offsets: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let get_line = |offset: usize| newline_offsets.partition_point(|end| *end < offset) + 1;
    let (table, errors) = DeTable::parse_recoverable(text);
    if errors.is_empty() {
        let root = DeValue::Table(table.into_inner());
        return Ok(Node { line: 1, value: convert_value(&root, &get_line) });
    }
    let errors = errors.iter().map(|error| SyntaxError {
        line: error.span().map_or(1, |span| get_line(span.start)),
        message: format!("This is not valid TOML: {}.", to_single_line(error.message(), 200)),
    });
    Err(errors.collect())
}

fn convert_value(value: &DeValue<'_>, get_line: &impl Fn(usize) -> usize) -> Value {
    let build_node =
        |offset, value| Node { line: get_line(offset), value: convert_value(value, get_line) };
    match value {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix())
            .map_or_else(|_| Value::OtherScalar(integer.to_string()), Value::Integer),
        DeValue::Float(float) => Value::OtherScalar(float.to_string()),
        DeValue::Datetime(time) => Value::OtherScalar(time.to_string()),
        DeValue::Boolean(boolean) => Value::Boolean(*boolean),
        DeValue::Array(items) => Value::List(
            items.iter().map(|item| build_node(item.span().start, item.get_ref())).collect(),
        ),
        DeValue::Table(table) => {
            let mut entries = Vec::from_iter(table);
            entries.sort_by_key(|(key, _)| key.span().start);
            let entries = entries.into_iter().map(|(key, item)| {
                (key.get_ref().to_string(), build_node(key.span().start, item.get_ref()))
            });
            Value::Table(entries.collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn entries_have_source_order_line_numbers_and_types() {
        let text = "z = 0x1_0\nb = [\n'1',\n1.5]\n\n[a]\n";
        let Value::Table(entries) = parse_toml(text).unwrap().value else { panic!("not a table") };
        let lines = Vec::from_iter(entries.iter().map(|(key, node)| (key.as_str(), node.line)));
        assert_eq!(lines, [("z", 1), ("b", 2), ("a", 6)]);
        assert_matches!(entries[0].1.value, Value::Integer(16));
        let Value::List(items) = &entries[1].1.value else { panic!("not a list") };
        assert_matches!(
            items[..],
            [
                Node { line: 3, value: Value::Text(_) },
                Node { line: 4, value: Value::OtherScalar(_) }
            ]
        );
    }

    #[test]
    fn every_syntax_error_is_reported_with_its_line() {
        let errors = parse_toml("a = 1\nb = \nc = 1\nc = 2").unwrap_err();
        assert_eq!(Vec::from_iter(errors.iter().map(|error| error.line)), [2, 4]);
    }
}
