//! Splits screen areas. Every result is contained in the input area.

use ratatui::layout::Rect;

/// Converts `count` to a cell count, capped so that adding two results cannot overflow.
pub fn to_cell_count(count: usize) -> u16 {
    const MAX_CELL_COUNT: u16 = 30_000;
    u16::try_from(count).map_or(MAX_CELL_COUNT, |count| count.min(MAX_CELL_COUNT))
}

pub fn take_rows(area: &mut Rect, rows: u16) -> Rect {
    let taken = Rect { height: rows.min(area.height), ..*area };
    *area = Rect { y: taken.bottom(), height: area.height - taken.height, ..*area };
    taken
}

pub fn take_last_rows(area: &mut Rect, rows: u16) -> Rect {
    let rest = take_rows(area, area.height.saturating_sub(rows));
    std::mem::replace(area, rest)
}

pub fn take_columns(area: &mut Rect, columns: u16) -> Rect {
    let taken = Rect { width: columns.min(area.width), ..*area };
    *area = Rect { x: taken.right(), width: area.width - taken.width, ..*area };
    taken
}

/// Removes one column from each side of `area`.
pub fn pad_horizontally(area: Rect) -> Rect {
    Rect { x: area.x + area.width.min(1), width: area.width.saturating_sub(2), ..area }
}

/// Returns a `width` by `height` rectangle, clamped to `area` and slightly above its center.
pub fn center_rect(area: Rect, width: u16, height: u16) -> Rect {
    let (width, height) = (width.min(area.width), height.min(area.height));
    Rect::new(area.x + (area.width - width) / 2, area.y + (area.height - height) / 3, width, height)
}
