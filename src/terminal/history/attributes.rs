//! Text attributes: colors, effects and hyperlink.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Color {
    #[default]
    Default,
    Indexed(u8),
    Rgb(u8, u8, u8),
}

/// A bit set of effects. Each bit index is the SGR parameter that enables the effect.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Effects(u16);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Bold = 1,
    Dim = 2,
    Italic = 3,
    Underline = 4,
    Blink = 5,
    Inverse = 7,
    Hidden = 8,
    Strikethrough = 9,
}

impl Effect {
    pub const ALL: [Self; 8] = [
        Self::Bold,
        Self::Dim,
        Self::Italic,
        Self::Underline,
        Self::Blink,
        Self::Inverse,
        Self::Hidden,
        Self::Strikethrough,
    ];
}

impl Effects {
    pub fn contains(self, effect: Effect) -> bool {
        self.0 & (1 << effect as u16) != 0
    }

    pub fn set(&mut self, effect: Effect, enabled: bool) {
        self.0 = self.0 & !(1 << effect as u16) | u16::from(enabled) << effect as u16;
    }

    pub fn iter(self) -> impl Iterator<Item = Effect> {
        Effect::ALL
            .into_iter()
            .take_while(move |_| self.0 != 0)
            .filter(move |effect| self.contains(*effect))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Style {
    pub foreground: Color,
    pub background: Color,
    pub effects: Effects,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CellAttributes {
    pub style: Style,
    pub link: Option<Arc<str>>,
}

impl CellAttributes {
    pub const DEFAULT: Self = Self::with_background(Color::Default);

    /// Returns the attributes of an erased cell.
    pub const fn with_background(background: Color) -> Self {
        let style = Style { foreground: Color::Default, background, effects: Effects(0) };
        Self { style, link: None }
    }
}
