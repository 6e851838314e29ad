//! The rows of a screen that have changed since it was last drawn.

use std::ops::Range;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Damage {
    #[default]
    None,
    Rows(Range<u16>),
    All,
}

impl Damage {
    /// Extends this damage to include `other`.
    #[inline]
    pub fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::All, _) | (_, Self::None) => {}
            (Self::Rows(rows), Self::Rows(other_rows)) => {
                *rows = rows.start.min(other_rows.start)..rows.end.max(other_rows.end);
            }
            (_, other) => *self = other,
        }
    }
}
