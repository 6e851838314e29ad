//! A task's saved layout: the split tree of its terminals, and its view state.

use std::path::PathBuf;

use ratatui::layout::{Position, Rect};
use serde::{Deserialize, Serialize};

use crate::task::{TaskId, TerminalNumber, Timestamp};

/// The denominator of a split's ratio.
const RATIO_SCALE: u32 = 10_000;
/// Two border cells and one content cell.
const MIN_PANE_LENGTH: u16 = 3;
/// Below this width all panes are stacked vertically, because half the width is unreadable.
const SIDE_BY_SIDE_MIN_WIDTH: u16 = 60;
/// The screen size assumed when adding a pane, because clients of any size share the layout.
const REFERENCE_SCREEN: Rect = Rect::new(0, 0, 160, 50);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Axis {
    /// Side by side.
    Horizontal,
    Vertical,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Left,
    Right,
    Up,
    Down,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    root: Option<Node>,
    /// The focus saved by the last client. Each client also has its own.
    pub(super) focus: Option<TerminalNumber>,
    pub(super) zoomed: bool,
    #[serde(rename = "visit")]
    pub(super) last_visit: Option<Visit>,
    /// Set when the user reorders tasks: the task is sorted by this id instead of its own.
    #[serde(rename = "rank")]
    pub(super) sort_key: Option<TaskId>,
}

/// A client's last switch to the task. A new client opens the task that was most recently visited
/// from its repository.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visit {
    #[serde(rename = "at")]
    pub timestamp: Timestamp,
    #[serde(rename = "from")]
    pub repository: Option<PathBuf>,
    /// The user hid the side panes, so the next client starts without them.
    #[serde(default, rename = "hid_side_panes")]
    pub side_panes_hidden: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Node {
    Pane(TerminalNumber),
    Split {
        axis: Axis,
        ratio: u32,
        #[serde(rename = "halves")]
        children: Box<[Node; 2]>,
    },
}

/// The boundary between the children of a split.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Divider {
    /// The split's index in a pre-order traversal of the tree.
    index: usize,
    axis: Axis,
    child_areas: [Rect; 2],
}

/// The screen areas computed from a layout, including borders.
#[derive(Debug, Default)]
pub struct ComputedLayout {
    pub panes: Vec<(TerminalNumber, Rect)>,
    /// In pre-order.
    pub dividers: Vec<Divider>,
}

impl Layout {
    pub(super) fn compute_areas(&self, area: Rect) -> ComputedLayout {
        let mut arrangement = ComputedLayout::default();
        if let Some(root) = &self.root {
            root.compute_areas(area, area.width < SIDE_BY_SIDE_MIN_WIDTH, &mut arrangement);
        }
        arrangement
    }

    pub(super) fn list_terminals(&self) -> Vec<TerminalNumber> {
        self.compute_areas(REFERENCE_SCREEN).panes.into_iter().map(|(number, _)| number).collect()
    }

    /// Removes the panes of terminals that are not in `open`, and adds panes for new ones.
    pub(super) fn sync_terminals(&mut self, open: &[TerminalNumber]) {
        self.retain(&|number| open.contains(&number));
        open.iter().for_each(|&number| self.add_pane(number));
    }

    /// Splits the largest pane for terminal `number`, unless it already has a pane.
    pub(super) fn add_pane(&mut self, number: TerminalNumber) {
        let panes = self.compute_areas(REFERENCE_SCREEN).panes;
        if panes.iter().any(|(existing, _)| *existing == number) {
            return;
        }
        match panes.into_iter().max_by_key(|(_, area)| area.area()) {
            Some((existing, area)) if area.width > area.height * 5 / 2 => {
                self.split_pane(number, existing, Axis::Horizontal);
            }
            Some((existing, _)) => self.split_pane(number, existing, Axis::Vertical),
            None => self.root = Some(Node::Pane(number)),
        }
    }

    /// Moves `new` into the second half of the pane of `existing`, split along `axis`.
    pub(super) fn split_pane(&mut self, new: TerminalNumber, existing: TerminalNumber, axis: Axis) {
        if new == existing || !self.list_terminals().contains(&existing) {
            return;
        }
        self.retain(&|number| number != new);
        if let Some(node) = self.find_node(&mut |node| *node == Node::Pane(existing)) {
            let children = Box::new([Node::Pane(existing), Node::Pane(new)]);
            *node = Node::Split { axis, ratio: RATIO_SCALE / 2, children };
        }
    }

    /// Sets the ratio of `divider`'s split so that its second child starts at `position`.
    pub(super) fn move_divider(&mut self, divider: Divider, position: Position) {
        let split_area = divider.child_areas[0].union(divider.child_areas[1]);
        let (length, first) = match divider.axis {
            Axis::Horizontal => (split_area.width, position.x.saturating_sub(split_area.x)),
            Axis::Vertical => (split_area.height, position.y.saturating_sub(split_area.y)),
        };
        let mut splits = 0;
        let split = self.find_node(&mut |node| {
            splits += usize::from(matches!(node, Node::Split { .. }));
            splits > divider.index
        });
        if let Some(Node::Split { ratio, .. }) = split
            && length > 0
        {
            *ratio = (u32::from(first.min(length)) * RATIO_SCALE).div_ceil(length.into());
        }
    }

    /// Moves the divider nearest to `pane` one step in `direction`.
    pub(super) fn resize_pane(&mut self, area: Rect, pane: TerminalNumber, direction: Direction) {
        let ComputedLayout { panes, dividers } = self.compute_areas(area);
        let Some((_, pane)) = panes.into_iter().find(|(number, _)| *number == pane) else { return };
        let (axis, dx, dy) = match direction {
            Direction::Left => (Axis::Horizontal, -4, 0),
            Direction::Right => (Axis::Horizontal, 4, 0),
            Direction::Up => (Axis::Vertical, 0, -2),
            Direction::Down => (Axis::Vertical, 0, 2),
        };
        let nearest = dividers.into_iter().rfind(|divider| {
            divider.axis == axis && divider.child_areas.iter().any(|half| half.intersects(pane))
        });
        if let Some(divider) = nearest {
            let Rect { x, y, .. } = divider.child_areas[1];
            let to = Position::new(x.saturating_add_signed(dx), y.saturating_add_signed(dy));
            self.move_divider(divider, to);
        }
    }

    /// Exchanges the positions of two panes.
    pub(super) fn swap_panes(&mut self, first: TerminalNumber, second: TerminalNumber) {
        self.find_node(&mut |node| {
            match node {
                Node::Pane(number) if *number == first => *number = second,
                Node::Pane(number) if *number == second => *number = first,
                _ => {}
            }
            false
        });
    }

    /// Gives equal sizes to the panes of each row and each column.
    pub(super) fn equalize_panes(&mut self) {
        self.find_node(&mut |node| {
            if let Node::Split { axis, ratio, children } = node {
                let [first, second] = children.each_ref().map(|half| half.count_panes_along(*axis));
                *ratio = (RATIO_SCALE * first).div_ceil(first + second);
            }
            false
        });
    }

    fn retain(&mut self, predicate: &dyn Fn(TerminalNumber) -> bool) {
        self.root = self.root.take().and_then(|root| root.retain(predicate));
    }

    fn find_node(&mut self, predicate: &mut dyn FnMut(&mut Node) -> bool) -> Option<&mut Node> {
        self.root.as_mut()?.find_node(predicate)
    }
}

impl Node {
    fn compute_areas(&self, area: Rect, stacked: bool, out: &mut ComputedLayout) {
        match self {
            Self::Pane(number) => out.panes.push((*number, area)),
            Self::Split { axis, ratio, children } => {
                let axis = if stacked { Axis::Vertical } else { *axis };
                let areas = split_area(area, axis, *ratio);
                out.dividers.push(Divider { index: out.dividers.len(), axis, child_areas: areas });
                for (half, area) in children.iter().zip(areas) {
                    half.compute_areas(area, stacked, out);
                }
            }
        }
    }

    fn count_panes_along(&self, along: Axis) -> u32 {
        let Self::Split { axis, children, .. } = self else { return 1 };
        let [first, second] = children.each_ref().map(|half| half.count_panes_along(along));
        if *axis == along { first + second } else { first.max(second) }
    }

    fn retain(self, predicate: &dyn Fn(TerminalNumber) -> bool) -> Option<Self> {
        match self {
            Self::Pane(number) => predicate(number).then_some(self),
            Self::Split { axis, ratio, children } => match children
                .map(|half| half.retain(predicate))
            {
                [Some(a), Some(b)] => Some(Self::Split { axis, ratio, children: Box::new([a, b]) }),
                [a, b] => a.or(b),
            },
        }
    }

    fn find_node(&mut self, predicate: &mut dyn FnMut(&mut Self) -> bool) -> Option<&mut Self> {
        if predicate(self) {
            return Some(self);
        }
        match self {
            Self::Pane(_) => None,
            Self::Split { children, .. } => {
                children.iter_mut().find_map(|half| half.find_node(predicate))
            }
        }
    }
}

fn split_area(area: Rect, axis: Axis, ratio: u32) -> [Rect; 2] {
    let compute_first_length = |length: u16| {
        let min_length = MIN_PANE_LENGTH.min(length / 2);
        let share = u32::from(length) * ratio.min(RATIO_SCALE) / RATIO_SCALE;
        u16::try_from(share).unwrap_or(length).clamp(min_length, length - min_length)
    };
    match axis {
        Axis::Horizontal => {
            let width = compute_first_length(area.width);
            [Rect { width, ..area }, Rect { x: area.x + width, width: area.width - width, ..area }]
        }
        Axis::Vertical => {
            let height = compute_first_length(area.height);
            let second = Rect { y: area.y + height, height: area.height - height, ..area };
            [Rect { height, ..area }, second]
        }
    }
}

impl Divider {
    /// Returns the area of the two borders adjacent to the divider.
    pub fn get_drag_area(&self) -> Rect {
        let second = self.child_areas[1];
        match self.axis {
            Axis::Horizontal => Rect { x: second.x.saturating_sub(1), width: 2, ..second },
            Axis::Vertical => Rect { y: second.y.saturating_sub(1), height: 2, ..second },
        }
    }
}

/// Returns the pane nearest to `from` in `direction`.
pub fn find_adjacent_pane<T: Copy>(
    panes: &[(T, Rect)],
    from: Rect,
    direction: Direction,
) -> Option<T> {
    let distance = |to: Rect| {
        let y_offset =
            (to.y < from.bottom() && from.y < to.bottom()).then(|| to.y.abs_diff(from.y));
        let x_offset = (to.x < from.right() && from.x < to.right()).then(|| to.x.abs_diff(from.x));
        match direction {
            Direction::Left => from.x.checked_sub(to.right()).zip(y_offset),
            Direction::Right => to.x.checked_sub(from.right()).zip(y_offset),
            Direction::Up => from.y.checked_sub(to.bottom()).zip(x_offset),
            Direction::Down => to.y.checked_sub(from.bottom()).zip(x_offset),
        }
    };
    let reachable = panes.iter().filter_map(|&(pane, area)| Some((distance(area)?, pane)));
    reachable.min_by_key(|(distance, _)| *distance).map(|(_, pane)| pane)
}
