//! Table-driven and property tests of the task state machine.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const FIRST_TERMINAL: TerminalNumber = TerminalNumber(1);
const SECOND_TERMINAL: TerminalNumber = TerminalNumber(2);
const TIMING: DeliveryTiming =
    DeliveryTiming { ready_delay: Duration::ZERO, startup_timeout: Duration::from_secs(15) };

/// A task whose agent was launched with a prompt, and a fake clock.
struct Fixture {
    task: Task,
    now: Timestamp,
}

impl Fixture {
    fn new() -> Self {
        let spec = TaskSpec {
            title: "Fix the cart".into(),
            agent: "claude-code".into(),
            model: None,
            workflow: "quick".into(),
            product_manager: false,
            origin: "/shop".into(),
            repository: None,
            base: None,
            after: Vec::new(),
            comparison_group: None,
        };
        let mut fixture =
            Self { task: Task::new(TaskId(1), spec, Timestamp(0)), now: Timestamp(0) };
        fixture.task.set_lifecycle_state(LifecycleState::Working, fixture.now);
        fixture.launch_agent(FIRST_TERMINAL);
        fixture
    }

    fn from_evidence(evidence: impl IntoIterator<Item = Evidence>) -> Self {
        let mut fixture = Self::new();
        for evidence in evidence {
            fixture.apply_evidence(evidence);
        }
        fixture
    }

    fn launch_agent(&mut self, number: TerminalNumber) {
        self.task.replace_session(
            number,
            Some(Session::new_launching("claude-code".into(), "run".into(), true, self.now)),
        );
        self.task.terminals.get_mut(&number).unwrap().assignment_state = AssignmentState::Active;
        self.task.apply_evidence(number, Evidence::Running(7), self.now);
    }

    fn apply_evidence(&mut self, evidence: Evidence) -> Outcome {
        self.advance_clock(1);
        self.task.apply_evidence(FIRST_TERMINAL, evidence, self.now)
    }

    fn advance_clock(&mut self, millis: u64) {
        self.now = self.now + Duration::from_millis(millis);
    }

    /// Returns the state and the summary after one second without evidence.
    fn apply_stall(&mut self) -> (State, String) {
        self.advance_clock(1000);
        self.apply_evidence(Evidence::Stalled);
        (self.task.get_state(), self.task.format_summary())
    }

    fn get_session(&mut self) -> &mut Session {
        self.task.get_session_mut(FIRST_TERMINAL).unwrap()
    }

    fn send_prompt(&mut self, text: &str) {
        self.get_session()
            .enqueue_prompt(Prompt { text: text.into(), sender: Sender::User })
            .unwrap();
    }

    fn advance_delivery(&mut self) -> Option<DeliveryStep> {
        let now = self.now;
        self.get_session().advance_delivery(TIMING, now)
    }
}

fn build_hook_event(signal: Signal) -> HookEvent {
    HookEvent { signal: Some(signal), conversation: Some("main".into()), ..HookEvent::default() }
}

fn build_hook(signal: Signal) -> Evidence {
    Evidence::Hook(build_hook_event(signal))
}

fn build_subagent_hook(signal: Signal) -> Evidence {
    Evidence::Hook(HookEvent { subagent: Some("helper".into()), ..build_hook_event(signal) })
}

fn build_conversation_hook(id: &str, signal: Signal) -> Evidence {
    Evidence::Hook(HookEvent { conversation: Some(id.into()), ..build_hook_event(signal) })
}

fn build_prompt_hook() -> Evidence {
    build_hook(Signal::Prompt { is_automatic: false })
}

fn build_tool_signal(summary: &str, finished: bool) -> Signal {
    Signal::Activity { summary: summary.into(), finished }
}

fn build_permission_signal() -> Signal {
    let question = Question::new(QuestionKind::Permission, "Allow Bash: pnpm test");
    Signal::Asking(Question {
        tool: Some("Bash: pnpm test".into()),
        shell_command: Some("pnpm test".into()),
        ..question
    })
}

fn build_turn_end_signal() -> Signal {
    Signal::TurnEnded { message: Some("Shall I go on?".into()) }
}

fn build_pause_hook() -> Evidence {
    build_hook(Signal::TurnPaused {
        background_jobs: vec!["Bash: pnpm test".into(), "Agent: look".into()],
    })
}

fn build_failure_hook() -> Evidence {
    build_hook(Signal::Failed { reason: "Rate limit".into() })
}

const WORKING: Evidence = Evidence::Status(DetectedStatus::Working);
const IDLE: Evidence = Evidence::Status(DetectedStatus::Idle);

const NOT_WORKING: Evidence = Evidence::Status(DetectedStatus::NotWorking);

fn build_log_evidence(signal: Signal, at: i64) -> Evidence {
    Evidence::Log(LogEvent { event: "line".into(), signal, at: Some(Timestamp(at)) })
}

fn build_blocked_status() -> Evidence {
    Evidence::Status(DetectedStatus::Blocked(Question::new(
        QuestionKind::Dialog,
        "A dialog is open",
    )))
}

fn build_ask_evidence() -> Evidence {
    Evidence::Ask("Which database?".into())
}

#[test]
fn evidence_determines_state_and_summary() {
    use State::{Failed, NeedsInput, Running};
    const ALLOW: &str = "Allow Bash: pnpm test";
    const WAITING: &str = "Waiting for Bash: pnpm test and 1 more";
    let request_permission = || build_hook(build_permission_signal());
    let error = || Signal::Failed { reason: "Overloaded".into() };
    let finish_read = || build_hook(build_tool_signal("Read a.ts", true));
    const TEST: &str = "Bash: pnpm test";
    let begin_tool = |summary| build_hook(build_tool_signal(summary, false));
    let table = [
        ("a prompt", vec![], Running, "Working"),
        ("a tool", vec![finish_read()], Running, "Read a.ts"),
        ("a permission", vec![request_permission()], NeedsInput, ALLOW),
        ("its tool ran", vec![request_permission(), finish_read()], Running, "Read a.ts"),
        ("a turn end", vec![build_hook(build_turn_end_signal())], NeedsInput, "Shall I go on?"),
        (
            "a later prompt",
            vec![build_hook(build_turn_end_signal()), build_prompt_hook()],
            Running,
            "Working",
        ),
        (
            "background work",
            vec![build_pause_hook(), Evidence::InactivityTimeout],
            Running,
            WAITING,
        ),
        (
            "an active subagent",
            vec![build_pause_hook(), build_subagent_hook(build_tool_signal("Read a.ts", true))],
            Running,
            WAITING,
        ),
        ("an error", vec![build_failure_hook()], Failed, "Rate limit"),
        (
            "an error at a dialog",
            vec![request_permission(), build_failure_hook()],
            Failed,
            "Rate limit",
        ),
        (
            "only a prompt clears an error",
            vec![
                build_failure_hook(),
                finish_read(),
                build_hook(build_turn_end_signal()),
                request_permission(),
            ],
            Failed,
            ALLOW,
        ),
        (
            "a prompt after an error",
            vec![build_failure_hook(), build_prompt_hook()],
            Running,
            "Working",
        ),
        ("Esc", vec![WORKING, IDLE], NeedsInput, "Interrupted"),
        ("Esc in a tool", vec![WORKING, IDLE, finish_read()], NeedsInput, "Interrupted"),
        (
            "a denial",
            vec![WORKING, request_permission(), build_blocked_status(), IDLE],
            NeedsInput,
            "Interrupted",
        ),
        (
            "a long command allowed",
            vec![WORKING, request_permission(), build_blocked_status(), WORKING],
            Running,
            "Working",
        ),
        (
            "the screen is first",
            vec![WORKING, build_blocked_status(), request_permission()],
            NeedsInput,
            ALLOW,
        ),
        (
            "another tool ends",
            vec![WORKING, request_permission(), build_blocked_status(), finish_read()],
            NeedsInput,
            ALLOW,
        ),
        (
            "a concurrent tool ends",
            vec![begin_tool(TEST), begin_tool("Read a.ts"), request_permission(), finish_read()],
            NeedsInput,
            ALLOW,
        ),
        (
            "a concurrent tool begins",
            vec![WORKING, request_permission(), begin_tool("Read a.ts")],
            NeedsInput,
            ALLOW,
        ),
        (
            "the next tool begins",
            vec![request_permission(), begin_tool("Read a.ts")],
            Running,
            "Read a.ts",
        ),
        ("a title that stops", vec![WORKING, NOT_WORKING, request_permission()], NeedsInput, ALLOW),
        (
            "a title that resumes",
            vec![WORKING, NOT_WORKING, request_permission(), WORKING],
            Running,
            "Working",
        ),
        (
            "a logged error",
            vec![build_hook(build_turn_end_signal()), build_log_evidence(error(), 9)],
            Failed,
            "Overloaded",
        ),
        (
            "an error logged first",
            vec![build_log_evidence(error(), 9), build_hook(build_turn_end_signal())],
            Failed,
            "Overloaded",
        ),
        ("an earlier turn's error", vec![build_log_evidence(error(), 0)], Running, "Working"),
        (
            "a logged answer",
            vec![request_permission(), build_log_evidence(Signal::Answered, 9)],
            Running,
            "Working",
        ),
        (
            "an earlier dialog's answer",
            vec![request_permission(), build_log_evidence(Signal::Answered, 1)],
            NeedsInput,
            ALLOW,
        ),
        (
            "a title that waits",
            vec![build_hook(build_turn_end_signal()), Evidence::Background(true)],
            Running,
            "Waiting",
        ),
        (
            "a dialog after the turn",
            vec![WORKING, build_blocked_status(), build_hook(build_turn_end_signal())],
            NeedsInput,
            "A dialog",
        ),
        ("a late idle from the start", vec![IDLE], Running, "Working"),
        (
            "a late screen",
            vec![build_hook(build_turn_end_signal()), WORKING, IDLE],
            NeedsInput,
            "Shall I go on?",
        ),
        (
            "an ask and its tool hook",
            vec![build_ask_evidence(), finish_read(), build_hook(build_turn_end_signal())],
            NeedsInput,
            "Which database?",
        ),
        (
            "an ask and an automatic prompt",
            vec![build_ask_evidence(), build_hook(Signal::Prompt { is_automatic: true })],
            NeedsInput,
            "Which",
        ),
        (
            "an ask answered",
            vec![build_ask_evidence(), build_hook(build_turn_end_signal()), build_prompt_hook()],
            Running,
            "Working",
        ),
        (
            "a subagent's dialog",
            vec![build_subagent_hook(build_permission_signal()), finish_read(), build_pause_hook()],
            NeedsInput,
            ALLOW,
        ),
        (
            "a subagent stops late",
            vec![build_subagent_hook(build_turn_end_signal())],
            Running,
            "Working",
        ),
        (
            "a crash",
            vec![Evidence::Exited(Some("Killed".into())), build_prompt_hook()],
            Failed,
            "Killed",
        ),
        (
            "an exit",
            vec![request_permission(), Evidence::Exited(None)],
            NeedsInput,
            "The agent exited",
        ),
        ("silence", vec![Evidence::InactivityTimeout], Running, "Quiet"),
        (
            "output after silence",
            vec![Evidence::InactivityTimeout, Evidence::Output],
            Running,
            "Working",
        ),
    ];
    for (name, evidence, state, summary) in table {
        let task = Fixture::from_evidence([build_prompt_hook()].into_iter().chain(evidence)).task;
        assert_eq!(task.get_state(), state, "{name}");
        assert!(task.format_summary().starts_with(summary), "{name}: {}", task.format_summary());
        assert_eq!(
            task.list_attention_items().is_empty(),
            state == Running && summary != "Quiet",
            "{name}"
        );
    }
}

#[test]
fn request_is_deduplicated_in_any_event_order() {
    let request_permission = || build_hook(build_permission_signal());
    let before = || {
        vec![
            request_permission(),
            build_blocked_status(),
            build_hook(build_tool_signal("Bash: pnpm test", true)),
        ]
    };
    for (name, before, events) in [
        (
            "the screen is first",
            vec![],
            vec![build_blocked_status(), request_permission(), request_permission()],
        ),
        (
            "the screen is last",
            vec![],
            vec![request_permission(), request_permission(), build_blocked_status()],
        ),
        (
            "the screen is a dialog behind",
            before(),
            vec![request_permission(), WORKING, build_blocked_status(), request_permission()],
        ),
    ] {
        let mut fixture =
            Fixture::from_evidence([build_prompt_hook(), WORKING].into_iter().chain(before));
        let rows = Vec::from_iter(events.into_iter().map(|evidence| {
            fixture.apply_evidence(evidence);
            Vec::from_iter(
                fixture
                    .task
                    .list_attention_items()
                    .iter()
                    .map(|need| (need.question, need.get_sort_key())),
            )
        }));
        assert!(rows.iter().all(|row| row.len() == 1 && *row == rows[0]), "{name}: {rows:?}");
        assert_eq!(
            fixture.apply_stall(),
            (State::NeedsInput, "Allow Bash: pnpm test".into()),
            "{name}"
        );
    }

    let mut fixture =
        Fixture::from_evidence([build_prompt_hook(), WORKING, build_blocked_status()]);
    fixture.advance_clock(5000);
    fixture.apply_evidence(request_permission());
    assert_eq!(
        fixture.task.list_attention_items()[0].question,
        Some(QuestionId(2)),
        "too late to be its hook"
    );
    fixture.apply_evidence(WORKING);
    assert_eq!(fixture.apply_stall().0, State::Running, "the screen never showed it");
}

#[test]
fn concurrent_dialogs_close_independently_and_only_front_one_has_focus() {
    let request_permission = |command: &str| {
        let question = Question::new(QuestionKind::Permission, format!("Allow Bash: {command}"));
        build_hook(Signal::Asking(Question {
            tool: Some(format!("Bash: {command}")),
            shell_command: Some(command.to_string()),
            ..question
        }))
    };
    let has_input_focus = |fixture: &mut Fixture| {
        let session = fixture.get_session();
        session.get_dialog_display_time(session.get_open_question().unwrap()).is_some()
    };
    let commands = ["rm /a/b", "rm / a/b", "ls -l"];
    let start_events =
        commands.map(|command| build_hook(build_tool_signal(&format!("Bash: {command}"), false)));
    let mut fixture = Fixture::from_evidence(
        [build_prompt_hook()]
            .into_iter()
            .chain(start_events)
            .chain(commands.map(request_permission)),
    );
    assert!(!has_input_focus(&mut fixture));
    let dialog_ids =
        ["ls\n -l", "ls", "rm /a/b"].map(|it| fixture.get_session().find_dialog_by_command(it));
    assert_eq!(dialog_ids, [Some(QuestionId(3)), None, None]);
    fixture.apply_evidence(Evidence::FrontDialog(QuestionId(3)));
    assert!(has_input_focus(&mut fixture) && fixture.task.format_summary().ends_with("ls -l"));
    fixture.apply_evidence(build_log_evidence(Signal::Answered, 99));
    fixture.apply_evidence(build_hook(build_tool_signal("Bash: rm /a/b", true)));
    assert!(!has_input_focus(&mut fixture) && fixture.task.format_summary().ends_with("rm / a/b"));
}

#[test]
fn late_event_reopens_answered_request_only_if_screen_stays_blocked() {
    let request_permission = || build_hook(build_permission_signal());
    let build_answered_fixture = || {
        let answer = Evidence::Answered(QuestionId(1));
        Fixture::from_evidence([
            build_prompt_hook(),
            WORKING,
            request_permission(),
            answer,
            request_permission(),
            build_blocked_status(),
        ])
    };
    assert_eq!(build_answered_fixture().task.get_state(), State::Running);
    assert_eq!(
        build_answered_fixture().apply_stall(),
        (State::NeedsInput, "A dialog is still open".into())
    );
    let mut fixture = build_answered_fixture();
    fixture.apply_evidence(WORKING);
    assert_eq!(fixture.apply_stall().0, State::Running);
    fixture.apply_evidence(build_hook(build_tool_signal("Bash: pnpm test", false)));
    fixture.apply_evidence(request_permission());
    assert_eq!(fixture.task.get_state(), State::NeedsInput, "the same command again");
}

#[test]
fn turn_with_background_work_ends_only_if_title_reports_none() {
    let background_event = HookEvent {
        starts_background_work: true,
        ..build_hook_event(build_tool_signal("Bash: pnpm test", true))
    };
    let mut fixture =
        Fixture::from_evidence([build_prompt_hook(), Evidence::Hook(background_event)]);
    let background_status = Evidence::Background;
    for evidence in [
        build_hook(build_turn_end_signal()),
        background_status(true),
        background_status(false),
        build_prompt_hook(),
        build_hook(build_turn_end_signal()),
        background_status(true),
    ] {
        fixture.apply_evidence(evidence);
        assert_eq!(fixture.task.get_state(), State::Running);
    }
    assert_eq!(fixture.apply_stall(), (State::Running, "Waiting for background work".into()));
    fixture.apply_evidence(background_status(false));
    assert_eq!(fixture.apply_stall().0, State::NeedsInput);
    fixture.apply_evidence(build_prompt_hook());
    fixture.apply_evidence(build_hook(build_turn_end_signal()));
    assert_eq!(fixture.task.get_state(), State::NeedsInput);
}

#[test]
fn turn_end_after_done_creates_no_attention_item() {
    let mut fixture = Fixture::from_evidence([build_prompt_hook()]);
    fixture.task.terminals.get_mut(&FIRST_TERMINAL).unwrap().assignment_state =
        AssignmentState::None;
    fixture.task.set_lifecycle_state(LifecycleState::Busy("Checking".into()), fixture.now);
    fixture.apply_evidence(build_hook(build_turn_end_signal()));
    assert_eq!(
        (fixture.task.get_state(), fixture.task.list_attention_items()),
        (State::Running, vec![])
    );
}

#[test]
fn only_user_input_is_reported_as_user_prompt() {
    assert!(
        !Fixture::new().apply_evidence(build_prompt_hook()).is_user_prompt,
        "the first prompt is the workflow's"
    );
    assert!(
        !Fixture::from_evidence([WORKING]).apply_evidence(build_prompt_hook()).is_user_prompt,
        "the screen reported it first"
    );
    assert!(
        Fixture::from_evidence([build_prompt_hook(), build_hook(build_turn_end_signal())])
            .apply_evidence(build_prompt_hook())
            .is_user_prompt
    );
    assert!(
        !Fixture::from_evidence([build_prompt_hook(), build_pause_hook()])
            .apply_evidence(build_hook(Signal::Prompt { is_automatic: true }))
            .is_user_prompt
    );
    assert!(
        !Fixture::from_evidence([build_prompt_hook(), build_pause_hook()])
            .apply_evidence(build_prompt_hook())
            .is_user_prompt,
        "a scheduled prompt"
    );
    assert!(
        Fixture::from_evidence([build_prompt_hook(), build_pause_hook(), Evidence::EnterPressed])
            .apply_evidence(build_prompt_hook())
            .is_user_prompt
    );
}

#[test]
fn nested_agent_is_ignored_and_clear_switches_conversation() {
    let started = |replaces_previous| Signal::Started { replaces_previous };
    let mut fixture = Fixture::from_evidence([
        build_prompt_hook(),
        build_conversation_hook("inner", started(false)),
        build_conversation_hook("inner", build_turn_end_signal()),
    ]);
    assert_eq!(fixture.task.get_state(), State::Running);
    assert_eq!(fixture.get_session().conversation(), Some("main"));
    fixture.apply_evidence(build_conversation_hook("cleared", started(true)));
    assert_eq!(fixture.get_session().conversation(), Some("cleared"));
}

#[test]
fn events_in_other_terminal_do_not_close_dialog() {
    let mut fixture =
        Fixture::from_evidence([build_prompt_hook(), build_hook(build_permission_signal())]);
    fixture.launch_agent(SECOND_TERMINAL);
    fixture.task.apply_evidence(
        SECOND_TERMINAL,
        build_hook(build_tool_signal("Read a.ts", true)),
        fixture.now,
    );
    fixture.task.apply_evidence(SECOND_TERMINAL, build_prompt_hook(), fixture.now);
    assert_eq!(fixture.task.list_attention_items()[0].terminal, Some(FIRST_TERMINAL));
    assert_eq!(fixture.task.get_state(), State::NeedsInput);
}

#[test]
fn snooze_does_not_hide_later_attention_items() {
    let mut fixture =
        Fixture::from_evidence([build_prompt_hook(), build_hook(build_turn_end_signal())]);
    fixture.task.snooze_attention_items();
    assert_eq!(
        (fixture.task.get_state(), fixture.task.list_attention_items()),
        (State::NeedsInput, vec![])
    );
    fixture.apply_evidence(build_prompt_hook());
    fixture.apply_evidence(build_hook(build_turn_end_signal()));
    assert_eq!(fixture.task.list_attention_items().len(), 1);
}

#[test]
fn bell_is_ignored_during_grace_period() {
    let mut fixture = Fixture::from_evidence([Evidence::Bell]);
    assert_eq!(fixture.task.get_state(), State::Running);
    fixture.advance_clock(15_000);
    fixture.apply_evidence(Evidence::Bell);
    assert_eq!(fixture.task.get_state(), State::NeedsInput);
    fixture.apply_evidence(Evidence::EnterPressed);
    assert_eq!(fixture.task.get_state(), State::Running);
}

#[test]
fn prompt_is_queued_until_turn_and_dialog_end() {
    let mut fixture = Fixture::from_evidence([build_prompt_hook()]);
    fixture.send_prompt("Add a test");
    assert_eq!(fixture.advance_delivery(), None);
    fixture.apply_evidence(build_hook(build_permission_signal()));
    assert_eq!(fixture.advance_delivery(), None);
    fixture.apply_evidence(build_hook(build_turn_end_signal()));
    assert_eq!(fixture.task.get_state(), State::Running);
    assert_eq!(
        fixture.advance_delivery(),
        Some(DeliveryStep::Prompt { text: "Add a test".into(), requires_echo: false })
    );
    assert!(fixture.apply_evidence(build_prompt_hook()).is_user_prompt);
    assert_eq!(fixture.get_session().count_queued_prompts(), 0);
}

#[test]
fn working_status_after_done_is_not_a_user_prompt() {
    let mut fixture = Fixture::from_evidence([WORKING, IDLE]);
    fixture.send_prompt("Add a test");
    fixture.advance_delivery();
    fixture.get_session().mark_prompt_submitted(Timestamp(9));
    fixture.apply_evidence(Evidence::Finished);
    assert!(!fixture.apply_evidence(WORKING).is_user_prompt);
}

#[test]
fn dropped_enter_is_retried_until_delivery_times_out() {
    let mut fixture =
        Fixture::from_evidence([build_prompt_hook(), build_hook(build_turn_end_signal())]);
    fixture.send_prompt("Add a test");
    let mut steps = Vec::new();
    for _ in 0..30 {
        steps.extend(fixture.advance_delivery());
        fixture.advance_clock(500);
    }
    std::assert_matches!(
        steps[..],
        [
            DeliveryStep::Prompt { .. },
            DeliveryStep::Enter,
            DeliveryStep::Enter,
            DeliveryStep::TimedOut(_)
        ]
    );
    assert_eq!(fixture.task.get_state(), State::Failed);
}

#[test]
fn new_session_inherits_only_untyped_prompts() {
    let mut fixture =
        Fixture::from_evidence([build_prompt_hook(), build_hook(build_turn_end_signal())]);
    fixture.send_prompt("typed");
    fixture.send_prompt("waiting");
    fixture.advance_delivery();
    let mut next = Session::new_launching("claude-code".into(), "next".into(), false, fixture.now);
    next.inherit_state(fixture.get_session(), true);
    assert_eq!((next.count_queued_prompts(), next.conversation()), (1, Some("main")));
}

fn generate_evidence() -> impl Strategy<Value = Evidence> {
    prop::sample::select(vec![
        build_prompt_hook(),
        build_hook(Signal::Prompt { is_automatic: true }),
        build_hook(Signal::Started { replaces_previous: false }),
        build_hook(build_tool_signal("Read a.ts", false)),
        build_hook(build_tool_signal("Bash: pnpm test", true)),
        build_hook(build_permission_signal()),
        build_hook(Signal::Answered),
        Evidence::Answered(QuestionId(1)),
        Evidence::FrontDialog(QuestionId(2)),
        build_hook(build_turn_end_signal()),
        build_hook(Signal::Interrupted),
        build_subagent_hook(build_permission_signal()),
        build_subagent_hook(build_tool_signal("Read b.ts", true)),
        build_pause_hook(),
        build_failure_hook(),
        WORKING,
        IDLE,
        NOT_WORKING,
        Evidence::Stalled,
        Evidence::Background(true),
        Evidence::Background(false),
        build_blocked_status(),
        build_ask_evidence(),
        Evidence::Bell,
        Evidence::EnterPressed,
        Evidence::InactivityTimeout,
        Evidence::Output,
        Evidence::Exited(None),
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn invariants_hold_for_any_evidence_sequence(steps in prop::collection::vec((generate_evidence(), any::<bool>(), 0..9000u64), 0..60)) {
        let mut fixture = Fixture::new();
        let (mut sent_count, mut typed_prompts, mut questions) = (0, Vec::new(), Vec::new());
        for (evidence, should_send, millis) in steps {
            if fixture.apply_evidence(evidence).has_new_question {
                prop_assert!(!questions.contains(&fixture.task.question_count));
                questions.push(fixture.task.question_count);
            }
            if should_send {
                fixture.send_prompt(&format!("{sent_count:03}"));
                sent_count += 1;
            }
            fixture.advance_clock(millis);
            let is_unsafe = fixture.get_session().has_dialog() || !fixture.get_session().is_live();
            match fixture.advance_delivery() {
                Some(DeliveryStep::Prompt { text, .. }) => {
                    prop_assert!(!is_unsafe);
                    prop_assert_eq!(&text, &format!("{:03}", typed_prompts.len()), "in order, and once");
                    typed_prompts.push(text);
                }
                Some(DeliveryStep::Enter) => prop_assert!(!is_unsafe),
                _ => {}
            }
            let requires_user = fixture.task.list_attention_items().iter().any(|need| need.kind != AttentionKind::Inactive);
            prop_assert_eq!(requires_user, fixture.task.get_state() != State::Running);
        }
        let stored = serde_json::to_string(&fixture.task).unwrap();
        prop_assert_eq!(serde_json::from_str::<Task>(&stored).unwrap(), fixture.task);
    }

    #[test]
    fn evidence_does_not_change_review_or_final_state(steps in prop::collection::vec(generate_evidence(), 0..30)) {
        for lifecycle_state in [LifecycleState::Gate("Review".into()), LifecycleState::Done(String::new()), LifecycleState::Cancelled] {
            let mut fixture = Fixture::new();
            fixture.task.set_lifecycle_state(lifecycle_state, fixture.now);
            let state = fixture.task.get_state();
            for evidence in &steps {
                fixture.apply_evidence(evidence.clone());
                prop_assert_eq!(fixture.task.get_state(), state);
            }
        }
    }
}
