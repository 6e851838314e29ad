//! A reviewer's YAML file, and the Markdown that merges the reviews of one round.

use serde::{Deserialize, Serialize};

use super::diagnostics::Diagnostics;
use super::tree::{self, Syntax, Table};
use crate::document::{Node, Value};
use crate::text::to_single_line;

pub const MERGED_FILE: &str = "review.md";
pub const FIX_REQUEST_FILE: &str = "fix_request.md";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub reviewer: String,
    pub passed: bool,
    pub commit_message: Option<String>,
    summary: String,
    findings: Vec<Finding>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Finding {
    issue: String,
    recommendation: String,
    location: String,
    severity: String,
}

impl Review {
    pub fn parse(reviewer: &str, file: &str, text: &str) -> Result<Self, Diagnostics> {
        tree::parse_document(Syntax::Yaml, file, text, |root| {
            let verdicts = [("pass", true), ("fail", false)];
            let verdict = root.require_key("verdict").get_choice("verdict", &verdicts);
            let findings = if verdict == Some(true) {
                parse_optional_findings(root)
            } else {
                let parse_required = |table: &Table<'_>| {
                    Finding::from_table(table.require_key("issue").require_key("recommendation"))
                };
                root.get_tables("findings").iter().map(parse_required).collect()
            };
            if verdict == Some(false) && root.get_items("findings").is_empty() {
                root.report_key_error(
                    "findings",
                    "A failed review needs at least one of “findings”.",
                );
            }
            Self {
                reviewer: reviewer.to_owned(),
                passed: verdict == Some(true),
                commit_message: Some(root.get_markdown("commit_message"))
                    .filter(|it| !it.is_empty()),
                summary: root.get_markdown("summary"),
                findings,
            }
        })
    }

    /// One line for each finding that makes the review fail.
    pub fn iter_blocking_findings(&self) -> impl Iterator<Item = String> {
        self.findings
            .iter()
            .filter(|_| !self.passed)
            .map(|finding| to_single_line(&finding.issue, 200))
    }

    fn to_markdown(&self) -> String {
        let verdict = if self.passed { "pass" } else { "fail" };
        let mut text = format!("\n## {}: {verdict}\n", self.reviewer);
        if !self.summary.is_empty() {
            text += &format!("\n{}\n", self.summary);
        }
        for (index, finding) in self.findings.iter().enumerate() {
            let mut item = finding.issue.clone();
            for (label, value) in [
                ("Severity", &finding.severity),
                ("Location", &finding.location),
                ("Recommendation", &finding.recommendation),
            ] {
                if !value.is_empty() {
                    item += &format!("\n- {label}: {}", value.replace('\n', "\n  "));
                }
            }
            text += &format!("\n{}. {}\n", index + 1, item.replace('\n', "\n    "));
        }
        text
    }
}

/// Parses the findings of a passed review. They have no effect, so any YAML type is accepted.
fn parse_optional_findings<'a>(root: &Table<'a>) -> Vec<Finding> {
    let parse_optional = |node: &'a Node| {
        let value = &node.value;
        let table = matches!(value, Value::Table(_)).then(|| root.expect_table("findings", node));
        let structured = table.flatten().map(|table| Finding::from_table(&table));
        structured
            .filter(|finding| !finding.issue.is_empty())
            .unwrap_or_else(|| Finding { issue: value.to_markdown(), ..Finding::default() })
    };
    root.get_items("findings").iter().map(parse_optional).collect()
}

impl Finding {
    fn from_table(table: &Table<'_>) -> Self {
        Self {
            issue: table.get_markdown("issue"),
            recommendation: table.get_markdown("recommendation"),
            location: table.get_markdown("location"),
            severity: table.get_markdown("severity"),
        }
    }
}

/// Renders `reviews` under `title`, failed reviews first.
pub fn merge_reviews(title: &str, reviews: &[Review]) -> String {
    let mut reviews: Vec<_> = reviews.iter().collect();
    reviews.sort_by_key(|review| (review.passed, &review.reviewer));
    format!("# {title}\n{}", reviews.into_iter().map(Review::to_markdown).collect::<String>())
}
