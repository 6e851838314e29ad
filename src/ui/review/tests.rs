use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier};

use super::*;
use crate::git::{Change, Content, FileDiff, Hunk, Line, LineKind, ObjectId, Snapshot};
use crate::terminal::{Input, KeyModifiers, Mouse, MouseButton, MouseKind, ScrollDirection};
use crate::ui::canvas::Canvas;
use crate::ui::tests::support::NOW;

/// Creates a single-hunk file diff. Each line of `patch` starts with its diff marker.
fn create_file_diff(path: &str, patch: &str) -> FileDiff {
    let (mut old, mut new) = (0, 0);
    let line = |line: &str| {
        let (sign, text) = line.split_at(1);
        (old, new) = (old + u32::from(sign != "+"), new + u32::from(sign != "-"));
        let (kind, number) = match sign {
            "+" => (LineKind::Added, new),
            "-" => (LineKind::Removed, old),
            _ => (LineKind::Context, new),
        };
        Line { kind, number, text: text.into(), unterminated: false }
    };
    let lines: Vec<_> = patch.split('\n').map(line).collect();
    let count = |kind| lines.iter().filter(|line| line.kind == kind).count();
    let (added, removed) = (count(LineKind::Added), count(LineKind::Removed));
    let content = Content::Text(vec![Hunk { header: format!("@@ -1,{old} +1,{new} @@"), lines }]);
    FileDiff { path: path.into(), change: Change::Modified, modes: None, added, removed, content }
}

fn create_diff(files: Vec<FileDiff>) -> Arc<Diff> {
    let id = ObjectId::try_from("0".repeat(40)).unwrap();
    Arc::new(Diff { snapshot: Snapshot { tree: id.clone(), fork: id }, files })
}

const CART_PATCH: &str = " fn total(items: &[Item]) -> u32 {\n-    items.iter().map(price).sum()\n\
    +    items.iter().map(price_with_tax).sum() // rounded down to a whole cent\n }";

fn create_sample_diff() -> Arc<Diff> {
    let create_without_lines =
        |path, change, content| FileDiff { change, content, ..create_file_diff(path, " ") };
    let renamed = Change::Renamed { from: "old.sh".into() };
    create_diff(vec![
        create_file_diff("src/cart.rs", CART_PATCH),
        create_without_lines("logo.png", Change::Added, Content::Binary),
        FileDiff {
            modes: Some((0o100644, 0o100755)),
            ..create_without_lines("run.sh", renamed, Content::Text(vec![]))
        },
        create_file_diff("docs/a/very/long/path/to/\x1b[2Jnotes.txt", "+\t日本語 \x1b[31mTax\r"),
    ])
}

struct TestReviewView {
    review: ReviewView,
    buf: Buffer,
    cursor: Option<crate::terminal::Cursor>,
}

impl TestReviewView {
    fn new(width: u16, height: u16) -> Self {
        let review = ReviewView::new("T-0003 Fix the cart total", create_sample_diff());
        let mut screen =
            Self { review, buf: Buffer::empty(Rect::new(0, 0, width, height)), cursor: None };
        screen.render_screen();
        screen
    }

    fn render_screen(&mut self) -> String {
        self.buf.reset();
        let (area, mut canvas) = (self.buf.area, Canvas::new(&mut self.buf, NOW));
        self.review.render(&mut canvas, area);
        self.cursor = canvas.metadata.cursor;
        let row = |row: Rect| {
            row.positions().map(|position| self.buf[position].symbol()).collect::<String>()
        };
        self.buf.area.rows().map(|it| row(it).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
    }

    fn send_input(&mut self, input: Input) -> Option<ReviewAction> {
        let action = self.review.handle_input(&input);
        self.render_screen();
        action
    }

    /// Presses the named `keys` and pastes quoted words. Returns the last action.
    fn press_keys(&mut self, keys: &str) -> Option<ReviewAction> {
        let input = |label: &str| match label.strip_prefix('\'') {
            Some(text) => Input::Paste(text.trim_end_matches('\'').into()),
            None => Input::Key(label.parse().unwrap()),
        };
        keys.split(' ').fold(None, |_, label| self.send_input(input(label)))
    }

    fn find_text(&mut self, text: &str) -> (u16, u16) {
        let screen = self.render_screen();
        let found = screen
            .lines()
            .zip(0..)
            .find_map(|(line, row)| Some((line[..line.find(text)?].chars().count() as u16, row)));
        found.unwrap_or_else(|| panic!("no {text} in\n{screen}"))
    }

    fn send_mouse(&mut self, kind: MouseKind, text: &str) -> Option<ReviewAction> {
        let (column, row) = self.find_text(text);
        self.send_input(Input::Mouse(Mouse { kind, column, row, modifiers: KeyModifiers::NONE }))
    }

    fn click_text(&mut self, text: &str) -> Option<ReviewAction> {
        self.send_mouse(MouseKind::Down(MouseButton::Left), text)
    }

    fn get_text_style(&mut self, text: &str) -> (Color, bool) {
        let position = self.find_text(text);
        (self.buf[position].fg, self.buf[position].modifier.contains(Modifier::REVERSED))
    }

    #[track_caller]
    fn assert_selected(&mut self, text: &str) {
        assert_eq!(self.find_text("▶").1, self.find_text(text).1, "{}", self.render_screen());
    }
}

#[test]
fn renders_wide_layout() {
    let mut screen = TestReviewView::new(120, 17);
    screen.press_keys("j j j j c 'Round' Space 'up.' Enter");
    insta::assert_snapshot!(screen.render_screen());
}

#[test]
fn renders_narrow_layout() {
    let mut screen = TestReviewView::new(50, 19);
    insta::assert_snapshot!("narrow_lines", screen.render_screen());
    screen.press_keys("f j");
    insta::assert_snapshot!("narrow_files", screen.render_screen());
    screen.press_keys("k Enter j j j c 'Why?' Ctrl+J 'Keep'");
    insta::assert_snapshot!("narrow_comment", screen.render_screen());
    let cursor = screen.cursor.unwrap();
    assert_eq!((cursor.col - 4, cursor.row), screen.find_text("Keep"));
}

#[test]
fn highlights_syntax_changed_words_and_matches() {
    let mut screen = TestReviewView::new(120, 17);
    assert_eq!(screen.get_text_style("fn total"), (Color::Magenta, false));
    assert_eq!(screen.get_text_style("price)"), (Color::Red, true));
    assert_eq!(screen.get_text_style("price_with_tax"), (Color::Green, true));
    assert_eq!(screen.get_text_style("items.iter"), (Color::Red, false));
    screen.press_keys("/ 'u32' Enter");
    assert_eq!(screen.get_text_style("u32"), (Color::Yellow, true));
}

#[test]
fn search_wraps_around_and_uses_smart_case() {
    let mut screen = TestReviewView::new(50, 19);
    screen.press_keys("/ 'tax' Enter");
    screen.assert_selected("price_with_tax");
    screen.press_keys("n");
    screen.assert_selected("Tax");
    screen.press_keys("n");
    screen.assert_selected("price_with_tax");
    screen.press_keys("/ 'cent' Enter");
    screen.assert_selected("cent");
    screen.press_keys("/ 'TAX' Enter");
    screen.find_text("No match");
    assert_eq!(
        [screen.press_keys("Esc"), screen.press_keys("Esc")],
        [None, Some(ReviewAction::Close)]
    );
}

#[test]
fn comments_form_one_prompt_and_persist_until_sent() {
    let mut screen = TestReviewView::new(120, 20);
    assert_eq!(screen.press_keys("s"), None);
    screen.press_keys(
        "j j j j c 'Round' Esc c Space 'up.' Enter k k c 'Keep.' Enter ] c 'Smaller.' Enter",
    );
    screen.press_keys("] c 'Mistake' Enter x");
    assert_eq!(screen.press_keys("q"), Some(ReviewAction::Close));
    let Some(ReviewAction::SendComments(prompt)) = screen.press_keys("s") else { panic!() };
    insta::assert_snapshot!(prompt);
    assert_eq!(screen.review.count_unsent_comments(), 3);
    screen.press_keys("c 'Late' Enter");
    screen.review.clear_sent_comments();
    assert_eq!(screen.review.count_unsent_comments(), 1);
}

#[test]
fn comments_track_moved_lines_and_persist_when_lines_are_absent() {
    let mut screen = TestReviewView::new(120, 17);
    screen.press_keys("j j j j c 'Round.' Enter c '..'");
    assert_eq!(
        TestReviewView::new(9, 9).press_keys("r"),
        Some(ReviewAction::LoadDiff(DiffScope::SinceLastReview))
    );
    screen.review.set_diff(create_diff(vec![]), DiffScope::SinceLastReview);
    screen.find_text("No changes since");
    screen.press_keys("Enter");
    screen.find_text("On src/cart.rs:2, which is not in this diff");
    assert_eq!(screen.press_keys("r"), Some(ReviewAction::LoadDiff(DiffScope::AllChanges)));
    screen.review.set_diff(
        create_diff(vec![create_file_diff("src/cart.rs", &format!("+use a;\n{CART_PATCH}"))]),
        DiffScope::AllChanges,
    );
    assert_eq!(screen.find_text("Round...").1, screen.find_text("price_with_tax").1 + 1);
    assert!(
        matches!(screen.press_keys("s"), Some(ReviewAction::SendComments(it)) if it.contains("cart.rs:3"))
    );
}

#[test]
fn unsent_comments_require_confirmation_and_are_sent_with_reason() {
    let mut screen = TestReviewView::new(80, 24);
    assert_eq!(
        [screen.press_keys("A"), screen.press_keys("B Enter")],
        [Some(ReviewAction::Approve), None]
    );
    screen.press_keys("c 'Split.' Enter");
    assert_eq!(
        [screen.press_keys("L"), screen.press_keys("A"), screen.press_keys("j A")],
        [None, None, None]
    );
    assert_eq!(screen.press_keys("L L"), Some(ReviewAction::Land));
    let Some(ReviewAction::SendBack(prompt)) = screen.press_keys("B 'No.' Esc B Enter") else {
        panic!()
    };
    assert!(prompt.starts_with("No.\n\n") && prompt.ends_with("Split."), "{prompt}");
}

#[test]
fn mouse_selects_rows_and_starts_comments() {
    let mut screen = TestReviewView::new(120, 17);
    screen.click_text("logo.png");
    screen.assert_selected("logo.png ━");
    screen.click_text("fn total");
    screen.click_text("fn total");
    screen.press_keys("'Name.'");
    screen.click_text("price_with_tax");
    screen.assert_selected("price_with_tax");
    screen.send_mouse(MouseKind::Scroll(ScrollDirection::Up), "Name.");
    screen.assert_selected("fn total");
    screen.find_text("send 1 comment");
}

#[test]
fn undo_restores_deleted_comment() {
    let mut screen = TestReviewView::new(120, 17);
    screen.press_keys("j j c 'Name.' Enter x G x");
    assert_eq!(screen.review.count_unsent_comments(), 0);
    screen.press_keys("u u");
    assert_eq!(screen.review.count_unsent_comments(), 1);
    assert_eq!(screen.find_text("Name.").1, screen.find_text("fn total").1 + 1);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn random_input_never_renders_control_characters(
        (width, height) in (0..130u16, 0..30u16),
        extension in prop::sample::select(vec!["rs", "ts", "py", "md", "html", "sh", "yml"]),
        patch in "([-+ ][ -~\t\r\x1bé日İ\u{301}\u{200d}😀\u{202e}]{0,90}\n){1,6} ",
        keys in prop::collection::vec("[jkGgcxfbsnN/{}\\[\\]]|Enter|Esc|Space|'日\x1b\t'|swap", 0..30),
    ) {
        let mut screen = TestReviewView::new(width, height);
        let mut other = create_diff(vec![create_file_diff(&format!("a.{extension}"), &patch)]);
        for key in ["swap".to_owned()].iter().chain(&keys) {
            if key == "swap" {
                let previous = screen.review.diff.clone();
                screen.review.set_diff(std::mem::replace(&mut other, previous), DiffScope::AllChanges);
            } else {
                screen.press_keys(key);
            }
            let is_unsafe_char = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
            prop_assert!(!screen.render_screen().contains(is_unsafe_char));
        }
    }
}
