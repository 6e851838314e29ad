//! Validates `plan.yaml`, and renders it as Markdown. Agents write the file, so unknown keys are
//! ignored and free-text fields accept any YAML type.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::diagnostics::{Diagnostics, quote_text};
use super::ownership::OwnedPath;
use super::tree::{self, Syntax, Table};
use crate::document::Value;
use crate::text::to_single_line;

const MAX_SUBPLANS: usize = 200;
const MAX_PARALLEL_OWNED_PATHS: usize = 2000;

/// The part of a plan that a run stores.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    pub needs_design: bool,
    /// Sub-plan indices. Batches run sequentially, and the sub-plans of a batch in parallel.
    pub batches: Vec<Vec<u32>>,
}

impl Schedule {
    pub fn count_subplans(&self) -> usize {
        self.batches.iter().map(Vec::len).sum()
    }
}

pub struct Plan {
    overview: String,
    needs_design: bool,
    groups: Vec<Group>,
    subplans: BTreeMap<u32, Subplan>,
}

struct Group {
    id: String,
    is_parallel: bool,
    members: Vec<u32>,
}

struct Subplan {
    title: String,
    owned_files: Vec<String>,
    sections: Vec<(&'static str, String)>,
}

pub const OVERVIEW_FILE: &str = "plan.md";

pub fn format_subplan_file_name(index: usize) -> String {
    format!("plan_{index}.md")
}

impl Plan {
    pub fn parse(file: &str, text: &str) -> Result<Self, Diagnostics> {
        tree::parse_document(Syntax::Yaml, file, text, |root| {
            let tables = get_subplan_tables(root);
            let mut plan = Self {
                overview: root.get_markdown("plan_overview"),
                needs_design: root.get_bool("needs_design").unwrap_or_default(),
                groups: Vec::new(),
                subplans: tables
                    .iter()
                    .map(|(index, table)| (*index, parse_subplan(table)))
                    .collect(),
            };
            let (mut ids, mut grouped_indices) = (BTreeSet::new(), BTreeSet::new());
            for table in root.require_key("groups").get_tables("groups") {
                let group = plan.parse_group(&table, &mut grouped_indices);
                if !ids.insert(group.id.to_lowercase()) && !group.id.is_empty() {
                    let id = quote_text(&group.id);
                    table
                        .report_key_error("group_id", format!("An earlier group has the id {id}."));
                }
                if group.is_parallel && group.members.len() > 1 {
                    plan.check_ownership(&group, &table, &tables);
                }
                plan.groups.push(group);
            }
            for (index, table) in &tables {
                if !grouped_indices.contains(index) {
                    table.report_key_error("index", format!("Sub-plan {index} is in no group."));
                }
                if plan.subplans[index].title.is_empty() {
                    table.require_key("title");
                }
            }
            plan
        })
    }

    fn parse_group(&mut self, table: &Table<'_>, grouped_indices: &mut BTreeSet<u32>) -> Group {
        let mut members = Vec::new();
        for node in table.require_key("plans").get_items("plans") {
            let entry =
                matches!(node.value, Value::Table(_)).then(|| table.expect_table("plans", node));
            let (index, name) = match entry.flatten() {
                Some(entry) => (entry.get_markdown("index"), entry.get_markdown("name")),
                None => (node.value.to_markdown(), String::new()),
            };
            let Ok(index) = index.parse() else {
                table.report_line_error(
                    node.line,
                    "Each entry of “plans” needs a sub-plan's “index”.",
                );
                continue;
            };
            let Some(subplan) = self.subplans.get_mut(&index) else {
                table.report_line_error(node.line, format!("There is no sub-plan {index}."));
                continue;
            };
            if subplan.title.is_empty() {
                subplan.title = to_single_line(&name, 200);
            }
            if grouped_indices.insert(index) {
                members.push(index);
            } else {
                table.report_line_error(
                    node.line,
                    format!("Sub-plan {index} is already in a group."),
                );
            }
        }
        let mode =
            table.require_key("mode").get_choice("mode", &[("serial", false), ("parallel", true)]);
        let id = to_single_line(&table.require_key("group_id").get_markdown("group_id"), 200);
        Group { id, is_parallel: mode == Some(true), members }
    }

    /// Parallel agents share the worktree, so their `owned_files` must be disjoint.
    fn check_ownership(
        &self,
        group: &Group,
        group_table: &Table<'_>,
        tables: &BTreeMap<u32, Table<'_>>,
    ) {
        let owned = |index: &u32| &self.subplans[index].owned_files;
        if group.members.iter().map(|i| owned(i).len()).sum::<usize>() > MAX_PARALLEL_OWNED_PATHS {
            let limit = MAX_PARALLEL_OWNED_PATHS;
            group_table.report_table_error(format!(
                "The group owns more than {limit} paths. List directories instead."
            ));
            return;
        }
        let mut earlier: Vec<(u32, OwnedPath<'_>)> = Vec::new();
        for index in &group.members {
            let report_error =
                |message: String| tables[index].report_key_error("owned_files", message);
            if tables[index].get_strings("owned_files").is_empty() {
                report_error(format!(
                    "Sub-plan {index} runs in parallel, and needs “owned_files”."
                ));
            }
            let owned_paths: Vec<_> =
                owned(index).iter().map(|path| OwnedPath::new(path)).collect();
            for owned_path in &owned_paths {
                let conflict = earlier.iter().find(|(_, it)| it.overlaps(owned_path));
                if let Some((other, other_path)) = conflict {
                    let (path_text, other_path) =
                        (quote_text(owned_path.source_text), quote_text(other_path.source_text));
                    report_error(format!(
                        "{path_text} overlaps {other_path} of sub-plan {other}, which runs at the same \
                         time. Give it one owner, or make the group serial."
                    ));
                }
            }
            earlier.extend(owned_paths.into_iter().map(|owned_path| (*index, owned_path)));
        }
    }

    pub fn build_schedule(&self) -> Schedule {
        let batches = self.groups.iter().flat_map(|group| {
            let size = if group.is_parallel { group.members.len().max(1) } else { 1 };
            group.members.chunks(size).map(<[u32]>::to_vec)
        });
        Schedule { needs_design: self.needs_design, batches: batches.collect() }
    }

    /// The overview and a page for each sub-plan, by file name.
    pub fn render_pages(&self) -> Vec<(String, String)> {
        let mut overview = format!("# Plan\n\n{}", self.overview).trim_end().to_owned() + "\n";
        if self.needs_design {
            overview += "\nA design comes before the code.\n";
        }
        let mut pages = Vec::new();
        for group in &self.groups {
            let mode = if group.is_parallel { "parallel" } else { "serial" };
            overview += &format!("\n## Group {} ({mode})\n", group.id);
            for index in &group.members {
                let subplan = &self.subplans[index];
                overview += &format!("\n{}", subplan.to_markdown(*index, "###"));
                let mut page = subplan.to_markdown(*index, "#");
                if group.is_parallel && group.members.len() > 1 {
                    page += "\nOther agents work in this worktree at the same time. Change only \
                             the owned files, and run no git command that changes anything.\n";
                }
                pages.push((format_subplan_file_name(*index as usize), page));
            }
        }
        pages.insert(0, (OVERVIEW_FILE.to_owned(), overview));
        pages
    }
}

impl Subplan {
    fn to_markdown(&self, index: u32, level: &str) -> String {
        let sections = self.sections.iter().filter(|(_, text)| !text.is_empty());
        let sections = sections.map(|(heading, text)| format!("\n{level}# {heading}\n\n{text}\n"));
        format!("{level} Sub-plan {index}: {}\n{}", self.title, sections.collect::<String>())
    }
}

fn get_subplan_tables<'a>(root: &Table<'a>) -> BTreeMap<u32, Table<'a>> {
    let mut tables = BTreeMap::new();
    let count = root.require_key("subplans").get_items("subplans").len();
    if count > MAX_SUBPLANS {
        root.report_key_error(
            "subplans",
            format!("A plan can have at most {MAX_SUBPLANS} sub-plans."),
        );
    }
    for table in root.get_tables("subplans") {
        let Some(index) = table.require_key("index").get_number("index") else { continue };
        if !(1..=count).contains(&(index as usize)) {
            let rule = format!("indices run from 1 to {count} without gaps");
            table.report_key_error("index", format!("The index {index} is out of range: {rule}."));
        }
        if tables.contains_key(&index) {
            table.report_key_error("index", format!("An earlier sub-plan has the index {index}."));
        }
        tables.entry(index).or_insert(table);
    }
    tables
}

fn parse_subplan(table: &Table<'_>) -> Subplan {
    let owned_files = table.get_items("owned_files").iter().map(|node| node.value.to_markdown());
    let owned_files: Vec<_> = owned_files.filter(|path| !path.is_empty()).collect();
    let listed: Vec<_> = owned_files.iter().map(|path| format!("- `{path}`")).collect();
    Subplan {
        title: to_single_line(&table.get_markdown("title"), 200),
        sections: vec![
            ("Scope", table.get_markdown("scope")),
            ("Owned files", listed.join("\n")),
            ("Approach", table.get_markdown("implementation_approach")),
            ("Acceptance criteria", table.get_markdown("acceptance_criteria")),
            ("Tasks", table.get_markdown("tasks")),
        ],
        owned_files,
    }
}
