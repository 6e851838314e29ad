//! Keeps UI text readable on a light background, where many palettes use a yellow, cyan and green
//! designed for a dark one.

use ratatui::style::Color;

use crate::terminal::{Palette, Rgb};

/// WCAG contrast ratios. Palettes designed for a light background meet the minimum.
const MIN_CONTRAST_RATIO: f32 = 2.5;
const TARGET_CONTRAST_RATIO: f32 = 4.5;
const THEME_COLORS: [(Color, usize); 5] =
    [(Color::Red, 1), (Color::Green, 2), (Color::Yellow, 3), (Color::Magenta, 5), (Color::Cyan, 6)];

fn compute_luminance(color: Rgb) -> f32 {
    let [red, green, blue] = color.map(|channel| (f32::from(channel) / 255.0).powf(2.2));
    0.2126 * red + 0.7152 * green + 0.0722 * blue
}

/// Returns each color of `palette` below `MIN_CONTRAST_RATIO`, paired with a darker replacement.
pub fn compute_color_overrides(palette: &Palette) -> Vec<(Color, Color)> {
    let Some(background_luminance) = palette
        .background
        .map(compute_luminance)
        .filter(|background_luminance| *background_luminance > 0.4)
    else {
        return Vec::new();
    };
    let ratio =
        |foreground: Rgb| (background_luminance + 0.05) / (compute_luminance(foreground) + 0.05);
    let darken = |foreground: &Rgb| Some(foreground.map(|channel| channel - channel.div_ceil(16)));
    let substitute = |(color, index): (Color, usize)| {
        let low_contrast =
            palette.ansi[index].filter(|foreground| ratio(*foreground) < MIN_CONTRAST_RATIO);
        let [red, green, blue] = std::iter::successors(low_contrast, darken)
            .find(|foreground| ratio(*foreground) >= TARGET_CONTRAST_RATIO)?;
        Some((color, Color::Rgb(red, green, blue)))
    };
    THEME_COLORS.into_iter().filter_map(substitute).collect()
}
