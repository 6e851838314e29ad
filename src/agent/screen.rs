//! Finds dialogs in the text of an agent's screen.

use crate::task::{Question, QuestionKind};

/// The first of `dialogs` whose phrases are all on `screen`. A single phrase could also occur in
/// the conversation.
pub(super) fn match_dialog(screen: &str, dialogs: &[(&str, [&str; 2])]) -> Option<Question> {
    let is_displayed = |phrases: &[&str; 2]| phrases.iter().all(|phrase| screen.contains(phrase));
    dialogs
        .iter()
        .find(|(_, phrases)| is_displayed(phrases))
        .map(|(text, _)| Question::new(QuestionKind::Dialog, *text))
}

/// The rows of the box at the end of `screen`, without its top and bottom borders.
pub(super) fn find_last_box(screen: &str) -> Option<Vec<&str>> {
    let mut rows = screen.trim_end().lines().rev();
    rows.next().filter(|bottom| bottom.starts_with('╰'))?;
    let mut rows = Vec::from_iter(rows.take_while(|row| row.starts_with('│')));
    rows.reverse();
    Some(rows)
}

/// The text in the inner box of the dialog at the end of `screen`, if it contains `question`.
pub(super) fn extract_boxed_command(screen: &str, question: &str) -> Option<String> {
    let rows = find_last_box(screen)?;
    let inner = |row: &&str| Some(row.trim_end().strip_circumfix("│ │", "│ │")?.to_owned());
    let contains_question = |row: &&str| {
        row.trim_start_matches(['│', ' ']).starts_with(question) && inner(row).is_none()
    };
    rows.iter().any(contains_question).then(|| rows.iter().filter_map(inner).collect())
}
