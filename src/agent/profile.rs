//! An agent's names, and the agent-specific behaviour that the daemon must handle.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AgentProfile<'a> {
    pub id: &'a str,
    pub name: &'a str,
    /// The default command line, in shell words.
    pub program: &'a str,
    /// The infix in `NATAMUX_<infix>_COMMAND` and `NATAMUX_<infix>_ARGS`.
    pub(super) variable_infix: &'a str,
    /// The agent rings the bell when it needs input.
    pub uses_bell: bool,
    pub ready_condition: ReadyCondition,
    /// The delay between `ready_condition` being met and typing the first prompt.
    pub ready_delay: Duration,
    /// The delay between a paste and its Enter.
    pub enter_delay: Duration,
    /// The largest paste that reaches the model unmodified.
    pub max_paste_bytes: usize,
    /// An interrupt can restore the last prompt to the input line.
    pub restores_prompt: bool,
    /// The agent replaces its log when the user undoes a turn, and emits no other event for it.
    pub rewrites_log: bool,
    /// The agent opens mid-turn dialogs that are detectable only in the screen text.
    pub has_unreported_dialogs: bool,
}

impl<'a> AgentProfile<'a> {
    /// A profile with default behaviour.
    pub(super) fn new(
        id: &'a str,
        name: &'a str,
        program: &'a str,
        variable_infix: &'a str,
    ) -> Self {
        Self {
            id,
            name,
            program,
            variable_infix,
            uses_bell: false,
            ready_condition: ReadyCondition::Started,
            ready_delay: Duration::from_millis(500),
            enter_delay: Duration::from_millis(150),
            max_paste_bytes: 100_000,
            restores_prompt: false,
            rewrites_log: false,
            has_unreported_dialogs: false,
        }
    }

    pub fn get_command_variable(&self) -> String {
        self.format_variable_name("COMMAND")
    }

    pub fn get_args_variable(&self) -> String {
        self.format_variable_name("ARGS")
    }

    fn format_variable_name(&self, suffix: &str) -> String {
        let infix = self.variable_infix.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!("NATAMUX_{}_{suffix}", infix.to_uppercase())
    }
}

/// The condition under which a new agent with no open dialog accepts a typed prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadyCondition {
    /// A hook reported `Signal::Started`.
    Started,
    /// Its status or title is `DetectedStatus::Idle`.
    Idle,
    /// The screen contains this text.
    ScreenText(&'static str),
    /// It has produced any output. Used for unknown programs.
    Output,
}
