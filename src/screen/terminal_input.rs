//! Terminal input: the user's keys, and the input that natamux injects.

use std::time::Duration;

use super::input_line::InputLine;
use super::pane::Pane;
use super::{Screen, ScreenEvent, TerminalEvent};
use crate::error::{Error, Result};
use crate::platform::process::get_group_id;
use crate::task::TerminalId;
use crate::terminal::{
    Input, Key, KeyCode, KeyModifiers, encode_focus, encode_key, encode_mouse, encode_paste,
};

/// A shell without a line editor is assumed to be at its prompt once it has printed and then been
/// idle for this long.
const SHELL_IDLE_THRESHOLD: Duration = Duration::from_millis(25);
/// The number of trailing characters of a prompt that are searched for on the screen.
const PASTE_SUFFIX_CHARS: usize = 12;
/// Ctrl+U deletes one row. Copilot needs a Backspace for the preceding line break.
const CLEAR_KEY_REPEAT_COUNT: usize = 400;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputBlocker {
    UserIsTyping,
    /// The agent is suspended or has exited, so keys would reach the shell.
    AgentNotInForeground,
}

impl Pane {
    fn is_in_foreground(&self, pid: i32) -> bool {
        let group = u32::try_from(pid).ok().and_then(get_group_id);
        group.is_some_and(|group| self.get_foreground_group() == Some(group))
    }

    fn send_enter(&mut self) -> bool {
        let modes = self.emulator.get_input_modes();
        self.send_input(&encode_key(&KeyCode::Enter.into(), &modes))
    }
}

impl Screen {
    /// Encodes the user's `input` and forwards it to `terminal`.
    pub(super) fn forward_input(&mut self, terminal: TerminalId, input: &Input) {
        let Some(pane) = self.panes.0.get_mut(&terminal) else { return };
        let modes = pane.emulator.get_input_modes();
        let bytes = match input {
            Input::Key(key) => encode_key(key, &modes),
            Input::Mouse(mouse) => encode_mouse(mouse, &modes),
            Input::Paste(text) => encode_paste(text, &modes),
            Input::Focus(focused) => encode_focus(*focused, &modes),
            Input::PasteTooLarge | Input::Reply(_) => return,
        };
        match &mut pane.buffered_keys {
            Some(buffered) => buffered.extend(bytes),
            None => drop(pane.send_input(&bytes)),
        }
        let terminal_view = self.tasks.get(terminal.task).and_then(|task| {
            task.terminals.iter().find(|terminal_view| terminal_view.number == terminal.number)
        });
        // A dialog consumes the keys, so the input line does not change.
        let line = if terminal_view.is_some_and(|terminal_view| terminal_view.in_dialog) {
            &mut InputLine::default()
        } else {
            &mut pane.input_line
        };
        let was_empty = line.is_empty();
        let submits = line.apply_input(input);
        if line.is_empty() != was_empty {
            self.checkpoints.schedule_urgent_save(terminal);
        }
        if submits {
            self.emit_event(ScreenEvent::Terminal(terminal, TerminalEvent::LineSubmitted));
        }
    }

    /// Pastes `text` and presses Enter, whichever program is in the foreground of `terminal`.
    pub fn send_line(&mut self, terminal: TerminalId, text: &str) -> Result<()> {
        let pane = self.panes.0.get_mut(&terminal);
        let sent = pane.is_some_and(|pane| {
            pane.send_input(&encode_paste(text.as_bytes(), &pane.emulator.get_input_modes()))
                && pane.send_enter()
        });
        sent.ok_or_else(|| {
            Error::invalid_state(format!(
                "No program is reading input in terminal {} of {}.",
                terminal.number, terminal.task
            ))
        })
    }

    pub fn has_foreground_job(&self, terminal: TerminalId) -> bool {
        self.panes
            .0
            .get(&terminal)
            .is_some_and(|pane| pane.is_connected() && !pane.is_shell_in_foreground())
    }

    pub fn is_at_shell_prompt(&self, terminal: TerminalId) -> bool {
        self.panes.0.get(&terminal).is_some_and(|pane| {
            let is_idle = pane.emulator.get_cursor().is_some_and(|cursor| cursor.col > 0)
                && pane.last_output_at.elapsed() >= SHELL_IDLE_THRESHOLD;
            pane.emulator.get_input_modes().bracketed_paste || is_idle
        })
    }

    /// Sends nothing while a startup file runs a program, or while the input line is not empty.
    pub fn send_to_idle_shell(&mut self, terminal: TerminalId, line: &str) -> bool {
        let pane = self.panes.0.get_mut(&terminal);
        pane.filter(|pane| pane.is_shell_in_foreground() && pane.input_line.is_empty())
            .is_some_and(|pane| pane.send_input(format!("{line}\r").as_bytes()))
    }

    /// A new agent starts with an empty input line.
    pub fn reset_input_line(&mut self, terminal: TerminalId) {
        if let Some(pane) = self.panes.0.get_mut(&terminal) {
            pane.input_line = InputLine::default();
        }
    }

    pub fn find_input_blocker(&self, terminal: TerminalId, pid: i32) -> Option<InputBlocker> {
        match self.panes.0.get(&terminal).filter(|pane| pane.is_in_foreground(pid)) {
            None => Some(InputBlocker::AgentNotInForeground),
            Some(pane) => (!pane.input_line.is_empty() || pane.count_pending_bytes() > 0)
                .then_some(InputBlocker::UserIsTyping),
        }
    }

    /// Clears text that the agent itself has put in its input line. Ctrl+C would need only one key,
    /// but terminates the agent if the user has just pressed it too.
    pub fn clear_input(&mut self, terminal: TerminalId, pid: i32) {
        if self.find_input_blocker(terminal, pid).is_none()
            && let Some(pane) = self.panes.0.get_mut(&terminal)
        {
            let keys = [
                (KeyCode::Char('u'), KeyModifiers::CTRL),
                (KeyCode::Backspace, KeyModifiers::NONE),
            ];
            let keys = keys.map(|(code, modifiers)| {
                encode_key(&Key::new(code, modifiers), &pane.emulator.get_input_modes())
            });
            pane.send_input(&keys.concat().repeat(CLEAR_KEY_REPEAT_COUNT));
        }
    }

    /// Starts buffering the user's keys, and returns the bytes to paste. With
    /// `supports_bracketed_paste`, they are bracketed even if a crash has lost that mode, because
    /// Codex does not submit unbracketed text.
    pub fn begin_paste(
        &mut self,
        terminal: TerminalId,
        pid: i32,
        text: &str,
        supports_bracketed_paste: bool,
    ) -> Result<Vec<u8>, InputBlocker> {
        self.find_input_blocker(terminal, pid).map_or(Ok(()), Err)?;
        let pane = self.panes.0.get_mut(&terminal).ok_or(InputBlocker::AgentNotInForeground)?;
        let mut modes = pane.emulator.get_input_modes();
        modes.bracketed_paste |=
            supports_bracketed_paste && (pane.is_inherited || text.contains('\n'));
        pane.buffered_keys.get_or_insert_default();
        let non_whitespace: Vec<char> = text.chars().filter(|c| !c.is_whitespace()).collect();
        pane.paste_suffix = non_whitespace
            [non_whitespace.len().saturating_sub(PASTE_SUFFIX_CHARS)..]
            .iter()
            .collect();
        Ok(encode_paste(text.as_bytes(), &modes))
    }

    pub fn send_input(&mut self, terminal: TerminalId, bytes: &[u8]) {
        self.panes.0.get_mut(&terminal).map(|pane| pane.send_input(bytes));
    }

    /// Returns `true` if the paste has been written and, if `require_echo`, is visible on the
    /// screen.
    pub fn has_consumed_paste(&self, terminal: TerminalId, require_echo: bool) -> bool {
        self.panes.0.get(&terminal).is_some_and(|pane| {
            let is_echoed = || {
                let non_whitespace =
                    pane.emulator.get_screen_text().replace(char::is_whitespace, "");
                // Agents collapse a long paste into a placeholder.
                non_whitespace.contains(&pane.paste_suffix) || non_whitespace.contains("[Paste")
            };
            pane.count_pending_bytes() == 0 && (!require_echo || is_echoed())
        })
    }

    pub fn press_enter(&mut self, terminal: TerminalId, pid: i32) -> bool {
        let pane = self.panes.0.get_mut(&terminal).filter(|pane| pane.is_in_foreground(pid));
        pane.is_some_and(|pane| {
            (pane.buffered_keys.is_some() || pane.input_line.is_empty()) && pane.send_enter()
        })
    }

    pub fn flush_buffered_keys(&mut self, terminal: TerminalId) {
        if let Some(pane) = self.panes.0.get_mut(&terminal)
            && let Some(buffered) = pane.buffered_keys.take()
        {
            pane.send_input(&buffered);
        }
    }

    pub fn send_keys_to_agent(&mut self, terminal: TerminalId, pid: i32, keys: &[u8]) -> bool {
        self.panes
            .0
            .get_mut(&terminal)
            .is_some_and(|pane| pane.is_in_foreground(pid) && pane.send_input(keys))
    }
}
