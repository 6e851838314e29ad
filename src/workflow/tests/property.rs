//! Property test: no input sequence loses, repeats or skips a stage.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Each workflow with its required steps, in order.
const REQUIRED_STEPS: [(&str, &[&str]); 4] = [
    ("quick", &["implement", "review"]),
    ("standard", &["plan", "implement", "agent_review", "review"]),
    ("phases", &["architecting", "planning", "implementing", "reviewing", "completing"]),
    (super::stages::MIXED, &["spec", "build", "polish", "smoke"]),
];

/// Each optional step with the required step that follows it.
const OPTIONAL_STEPS: [(&str, &str); 4] = [
    ("product_management", "architecting"),
    ("designing", "implementing"),
    ("fixing", "reviewing"),
    ("fix", "agent_review"),
];

/// Checks a run's invariants from its effects.
struct InvariantChecker {
    required_steps: &'static [&'static str],
    /// The number of completed required steps.
    passed_count: usize,
    open_attempts: BTreeSet<u64>,
    seen_attempts: BTreeSet<u64>,
    agents: BTreeSet<AgentSlot>,
}

impl InvariantChecker {
    fn check_effects(&mut self, harness: &Harness, is_user_action: bool) {
        let mut has_failed = false;
        for (kind, data) in harness.list_events() {
            let optional_step = OPTIONAL_STEPS.iter().find(|(step, _)| data["stage"] == *step);
            let step = optional_step.map_or(data["stage"].as_str(), |(_, next)| Some(next));
            let index = self.required_steps.iter().position(|known| Some(*known) == step);
            let attempt = data["attempt"].as_u64().unwrap_or_default();
            match (kind, index) {
                (EventKind::ReviewFailed | EventKind::ChecksFailed, _) => has_failed = true,
                (EventKind::AttemptStarted, _) => {
                    assert!(self.seen_attempts.insert(attempt), "an attempt's id was used twice");
                    self.open_attempts.insert(attempt);
                }
                (EventKind::AttemptDone, _) => {
                    // Only a run with exhausted retries accepts `done` without an open attempt.
                    assert!(
                        self.open_attempts.remove(&attempt) || is_user_action,
                        "work counted twice"
                    );
                }
                (EventKind::StageStarted, Some(index)) => {
                    assert!(index <= self.passed_count, "skipped");
                    assert!(index >= self.passed_count || has_failed || is_user_action, "repeated");
                    self.passed_count = index;
                }
                (EventKind::StageDone | EventKind::StageSkipped, Some(index))
                    if optional_step.is_none() =>
                {
                    self.passed_count = index + 1
                }
                _ => {}
            }
            if matches!(kind, EventKind::StageStarted | EventKind::StageSkipped) {
                self.open_attempts.clear();
            }
        }
        for effect in &harness.effects {
            match effect {
                Effect::Assign(assignment) => drop(self.agents.insert(assignment.slot.clone())),
                Effect::Release { slot } => {
                    assert!(self.agents.remove(slot) && !slot.is_main())
                }
                _ => {}
            }
        }
        let active_slots = harness.run.list_active_slots();
        let active_attempts: BTreeSet<_> =
            active_slots.iter().map(|it| u64::from(it.attempt.0)).collect();
        assert_eq!(active_attempts, self.open_attempts, "work was lost");
        assert_eq!(
            active_slots.iter().map(|it| &it.slot).collect::<BTreeSet<_>>().len(),
            active_attempts.len()
        );
        assert!(active_slots.iter().all(|it| it.slot.is_main() || self.agents.contains(&it.slot)));
        let status = harness.run.get_status();
        assert_eq!(status == WorkflowStatus::Working, !active_slots.is_empty());
        assert_eq!(status == WorkflowStatus::Checking, harness.get_running_commands().is_some());
        if status == WorkflowStatus::Finished {
            assert_eq!(self.passed_count, self.required_steps.len());
            assert!(self.agents.iter().all(AgentSlot::is_main));
        }
    }
}

/// Writes the outputs of `slot`, and calls `done`.
fn submit_outputs(
    harness: &mut Harness,
    slot: AgentSlot,
    attempt: Option<AttemptId>,
    is_passing: bool,
) -> Result<()> {
    let caller = Caller::Slot(slot);
    for path in harness.run.list_required_files(&caller) {
        let plan = format!("needs_design: {is_passing}\n{PLAN}");
        let text = match (path.ends_with("plan.yaml"), path.ends_with(".yaml"), is_passing) {
            (true, ..) => &plan,
            (_, true, true) => PASS,
            (_, true, false) => FAIL,
            _ => "# Goal\n# Risks",
        };
        harness.write_file(&path, text);
    }
    let call = if harness
        .run
        .list_required_files(&caller)
        .iter()
        .any(|it| it.ends_with("architecture.md"))
    {
        ToolCall::SubmitArchitecture {
            summary: None,
            reviewers: Some(vec!["logic,quality".into()]),
        }
    } else {
        ToolCall::Done { summary: None }
    };
    harness.send_call(caller, attempt, call)
}

/// Applies one valid or invalid input. Returns `None` if it was rejected, or else whether it was a
/// user action.
fn apply_action(harness: &mut Harness, kind: u8, selector: usize) -> Option<bool> {
    let active_slots = harness.run.list_active_slots();
    let slot = active_slots
        .get(selector % active_slots.len().max(1))
        .map_or(AgentSlot::new_main(), |it| it.slot.clone());
    let any_attempt = AttemptId(selector as u32 % 20);
    let attempt = harness.get_running_commands().map_or(any_attempt, |(attempt, _)| attempt);
    let command =
        harness.get_running_commands().map_or_default(|(_, all)| all[selector % all.len()].clone());
    let failed = Outcome::Failed { command, output: String::new() };
    let is_exhausted = matches!(harness.run.get_status(), WorkflowStatus::RetriesExhausted { .. });
    let targets = harness.run.list_back_targets();
    let result = match kind {
        0..=7 => submit_outputs(harness, slot, None, kind < 5),
        8 => submit_outputs(harness, slot, Some(any_attempt), true),
        9 => harness.call_tool(slot.as_str(), TOOLS[selector % TOOLS.len()].name, Value::Null),
        10 => {
            let request = json!({ "topic": format!("{}", selector % 3), "questions": ["?"] });
            harness.call_tool(slot.as_str(), "research_dispatch_web", request)
        }
        11..=13 => harness.try_input(Input::CommandsFinished { attempt, outcome: Outcome::Passed }),
        14..=16 => harness.try_input(Input::CommandsFinished { attempt, outcome: failed }),
        17..=19 => harness.try_input(harness.build_approval()),
        20 => harness.try_input(Input::Start),
        21 => harness.try_input(Input::Skip),
        22 => {
            let to = targets.get(selector % (targets.len() + 1)).cloned();
            harness.try_input(Input::Back { reason: "Again".into(), to })
        }
        23 => harness.try_input(Input::Reopen(ReopenCause::Prompted(slot))),
        _ => harness.try_input(Input::Reopen(ReopenCause::Feedback("Conflict".into()))),
    };
    result.ok().map(|()| kind > 21 || is_exhausted)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_order_of_inputs_loses_repeats_or_skips_a_stage(
        (workflow, required_steps) in prop::sample::select(&REQUIRED_STEPS[..]),
        product_manager: bool,
        actions in prop::collection::vec((0..25_u8, 0..1000_usize), 0..150),
    ) {
        let mut harness = Harness::start_workflow(workflow, TaskContext { product_manager, ..build_task_context() });
        let (open_attempts, seen_attempts, agents) = Default::default();
        let mut checker = InvariantChecker { required_steps, passed_count: 0, open_attempts, seen_attempts, agents };
        checker.check_effects(&harness, false);
        // From any state, the run finishes when every review fails and the user only approves or
        // skips.
        let final_actions = (0..100).flat_map(|selector| [(7, selector), (11, selector), (17, selector)]);
        for (kind, selector) in actions.into_iter().chain(final_actions) {
            if let Some(is_user_action) = apply_action(&mut harness, kind, selector) {
                checker.check_effects(&harness, is_user_action);
            }
        }
        if let WorkflowStatus::RetriesExhausted { .. } = harness.run.get_status() {
            checker.check_effects(harness.apply_input(Input::Skip), false);
        }
        harness.assert_json_round_trip();
        prop_assert_eq!(harness.run.get_status(), WorkflowStatus::Finished);
    }
}
