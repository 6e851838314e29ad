//! The real Claude Code, Codex, Gemini CLI and Copilot CLI, against a scripted model:
//! `cargo test --test real_agents -- --ignored`. docs/agents.md has the details.

#![cfg(test)]

mod harness;

mod errors;
mod matrix;
mod options;
mod phases;
mod subdirectory;
mod user_setup;
mod workday;
mod workspace;

macro_rules! for_each_agent {
    ($($module:ident::$test:ident),* $(,)?) => {$(
        mod $test {
            for_each_agent!(@ $module::$test: claude_code Claude, codex Codex, gemini Gemini, copilot Copilot);
        }
    )*};
    (@ $module:ident::$test:ident: $($name:ident $kind:ident),*) => {$(
        #[test]
        #[ignore = "needs npm, to install the real agents"]
        fn $name() {
            crate::harness::run_isolated(|env| crate::$module::$test(env, crate::harness::AgentKind::$kind));
        }
    )*};
}

for_each_agent!(
    matrix::reports_correct_status,
    matrix::resumes_conversations,
    user_setup::keeps_user_settings,
    user_setup::runs_when_started_manually,
    subdirectory::works_from_a_subdirectory
);
