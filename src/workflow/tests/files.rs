//! Parsing of invalid and non-canonical workflow, plan and review files.

use super::*;
use crate::workflow::plan::Plan;
use crate::workflow::review::Review;

/// `expected` has the line number and a substring of each diagnostic, in order.
#[track_caller]
fn assert_diagnostics<T>(result: Result<T, Diagnostics>, expected: &[(usize, &str)]) {
    let diagnostics = result.err().unwrap();
    assert_eq!(diagnostics.0.len(), expected.len(), "{diagnostics}");
    for (diagnostic, (line, substring)) in diagnostics.0.iter().zip(expected) {
        assert_contains(&diagnostic.to_string(), &[&format!("f:{line}: "), substring]);
    }
}

fn parse_workflow(text: &str) -> Result<Workflow, Diagnostics> {
    Workflow::parse("own", "f", text)
}

fn add_bom_and_crlf(text: &str) -> String {
    format!("\u{feff}\r\n{}", text.replace('\n', "\r\n"))
}

#[test]
fn invalid_workflow_reports_all_diagnostics() {
    let text = r#"descripton = "x"
[[stage]]
id = "a"
prompt = "{{requst}}"
chekcs = true
gate = "manul"
output = "../x"
on_fail = "b"
[[stage]]
id = "a"
timeout = -1
when = "needs_design"
model = "--yolo"
[[stage]]
id = "b"
by = "command"
[role.nobody]
"#;
    let expected = [
        (1, "“description”?"),
        (4, "“request”?"),
        (5, "“checks”?"),
        (6, "“manual”?"),
        (7, "inside the session directory"),
        (8, "not an earlier agent stage"),
        (9, "needs a “prompt”"),
        (10, "earlier stage has the id"),
        (11, "non-negative integer"),
        (12, "format = \"plan\""),
        (13, "Flags go in"),
        (14, "“run” is missing"),
        (17, "No stage has the role"),
    ];
    assert_diagnostics(parse_workflow(text), &expected);
    assert_diagnostics(parse_workflow(""), &[(1, "no [[stage]]")]);
    assert_diagnostics(parse_workflow("stage = 1"), &[(1, "table of keys and values")]);
    assert_diagnostics(parse_workflow("a = 1\nb = \nc = 1\nc = 2"), &[(2, "TOML"), (4, "TOML")]);
    assert_diagnostics(parse_workflow("extends = 'phase'"), &[(1, "“phases”?")]);
    assert_diagnostics(
        parse_workflow("[[stage]]\nid='coder'\noutput='State.json'"),
        &[(3, "is reserved")],
    );
}

#[test]
fn group_must_be_contiguous_and_consistent() {
    let text = "stage = [\n{id = 'coder', group = 'g', output = 'x'},\n\
                {id = 'fixer', group = 'g', output = 'x', phase = 'p'},\n\
                {id = 'c', by = 'person'},\n{id = 'designer', group = 'g'}]";
    assert_diagnostics(
        parse_workflow(text),
        &[(3, "same file"), (3, "“phase”"), (5, "consecutive")],
    );
}

#[test]
fn oversized_and_deeply_nested_files_are_rejected() {
    assert_contains(&parse_workflow(&"#".repeat(2 << 20)).unwrap_err().to_string(), &["1 MiB"]);
    assert!(parse_workflow(&format!("a = {}", "[".repeat(100_000))).is_err());
    assert!(Plan::parse("f", &"- ".repeat(100_000)).is_err());
    assert!(parse_workflow(&format!("{}a = 1", "a.".repeat(100_000))).is_err());
    let nest = |n| format!("a{}: &a{0} [[[[[[[[*a{n}]]]]]]]]\n", n + 1);
    let nested: String = (0..100).map(nest).collect();
    assert!(Plan::parse("f", &format!("a0: &a0 x\n{nested}")).is_err());
    let level = |n| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    let aliases: String = (0..12).map(level).collect();
    assert!(Plan::parse("f", &format!("a0: &a0 x\n{aliases}")).is_err());
}

#[test]
fn parsing_ignores_letter_case_bom_and_crlf() {
    let canonical = "[[stage]]\nid = 'a'\nprompt = '''\nx\ny'''\ngate = 'manual'\n";
    let non_canonical = canonical.replace("stage", "Stage").replace("id = 'a'", "ID = 'A'");
    let non_canonical = add_bom_and_crlf(&non_canonical.replace("manual", "Manual"));
    assert_eq!(parse_workflow(&non_canonical).unwrap(), parse_workflow(canonical).unwrap());

    let non_canonical = PLAN.replace("parallel", "Parallel").replace("index: 2", "Index: '2'");
    let non_canonical = add_bom_and_crlf(&format!("{non_canonical}notes: {{1: [a, ~, .inf]}}\n"));
    let [canonical, non_canonical] =
        [PLAN, &non_canonical].map(|text| Plan::parse("f", text).unwrap());
    assert_eq!(non_canonical.build_schedule().batches, [vec![1], vec![2, 3]]);
    assert_eq!(non_canonical.render_pages(), canonical.render_pages());

    let non_canonical = add_bom_and_crlf(&FAIL.replace("verdict: fail", "Verdict: FAIL"));
    assert_eq!(
        Review::parse("r", "f", &non_canonical).unwrap(),
        Review::parse("r", "f", FAIL).unwrap()
    );
    assert!(Review::parse("r", "f", "verdict: pass\nfindings: [A nit]").unwrap().passed);
}

#[test]
fn invalid_plan_reports_all_diagnostics() {
    let text = "\
needs_design: perhaps
groups:
  - group_id: a
    mode: paralel
    plans:
      - index: 1
      - index: 9
  - group_id: A
    mode: serial
    plans:
      - index: 1
subplans:
  - index: 1
  - index: 4
    title: Four
  - title: None
";
    let expected = [
        (1, "true or false"),
        (4, "“parallel”?"),
        (7, "no sub-plan 9"),
        (8, "earlier group"),
        (11, "already in a group"),
        (13, "“title”"),
        (14, "without gaps"),
        (14, "in no group"),
        (16, "“index”"),
    ];
    assert_diagnostics(Plan::parse("f", text), &expected);
    assert_diagnostics(Plan::parse("f", "a: 1\nb: x: y\n"), &[(2, "YAML")]);
    assert_diagnostics(Plan::parse("f", "Just prose."), &[(1, "table of keys and values")]);
    assert_diagnostics(Plan::parse("f", "groups: []"), &[(1, "“subplans”"), (1, "“groups”")]);
}

#[test]
fn parallel_subplans_cannot_own_the_same_file() {
    let plan = |mode: &str, first_path: &str, second_path: &str| {
        let text = PLAN.replace("src/server", first_path).replace("src/client", second_path);
        Plan::parse("f", &text.replace("parallel", mode))
    };
    for (first_path, second_path) in [
        ("src/a.rs", "./SRC//a.rs"),
        ("src/", "src/a.rs"),
        ("src/a.rs (new)", "src/b/../a.rs"),
        ("'src/**'", "src/ui/*.css"),
        ("src/a.rs", "src/*.rs"),
        ("'**/*.rs'", "src"),
        (".", "a"),
        ("src/*.rs", "src/a*"),
    ] {
        assert_diagnostics(plan("parallel", first_path, second_path), &[(7, "overlaps")]);
        assert!(plan("serial", first_path, second_path).is_ok());
    }
    for (first_path, second_path) in [
        ("src/a", "src/ab"),
        ("src/*.rs", "src/*.css"),
        ("'[id].ts'", "i.ts"),
        ("'**/*.rs'", "docs/a.md"),
    ] {
        assert!(plan("parallel", first_path, second_path).is_ok(), "{first_path} {second_path}");
    }
    assert_diagnostics(plan("parallel", "", "a"), &[(6, "needs “owned_files”")]);
}

#[test]
fn invalid_review_reports_all_diagnostics() {
    let review = |text| Review::parse("r", "f", text);
    assert_diagnostics(review("summary: Fine"), &[(1, "“verdict”")]);
    assert_diagnostics(review("verdict: fail\nfindings: []"), &[(2, "at least one")]);
    assert_diagnostics(
        review("verdict: failed\nfindings:\n  - issue: A\n  - B"),
        &[(1, "“fail”?"), (3, "“recommendation”"), (4, "table of keys and values")],
    );
}

#[test]
fn documented_examples_are_valid() {
    let examples = |fence| {
        let blocks = include_str!("../../../docs/workflows.md").split(fence).skip(1);
        blocks.map(|block| block.split_once("```").unwrap().0).collect::<Vec<_>>()
    };
    let stages =
        examples("```toml").into_iter().map(|text| parse_workflow(text).unwrap().stages.len());
    assert_eq!(stages.collect::<Vec<_>>(), [10, 3]);
    let [plan, review] = examples("```yaml")[..] else { panic!("a plan and a review") };
    assert_eq!(Plan::parse("f", plan).unwrap().build_schedule().count_subplans(), 3);
    assert!(!Review::parse("r", "f", review).unwrap().passed);
}
