//! Handles a resize, and the first sequences of a line editor's subsequent redraw.

use super::Interpreter;
use crate::terminal::Size;
use crate::terminal::emulator::token::Token;

impl Interpreter {
    pub fn resize(&mut self, size: Size) {
        // A line editor enables bracketed paste while it reads. The agents do too, but they hide
        // the cursor or draw at absolute positions.
        let modes = self.get_input_modes();
        if modes.bracketed_paste && !modes.alternate_screen && self.get_cursor().is_some() {
            self.screen.begin_redraw();
        } else {
            self.screen.end_redraw();
        }
        self.screen.resize(size);
    }

    /// Returns `true` if `token` has been fully handled.
    #[cold]
    pub(super) fn handle_redraw_token(&mut self, token: Token<'_>) -> bool {
        match token {
            Token::Control(b'\r') => self.screen.move_up_old_rows(0),
            Token::Csi(count, b'A') => {
                self.screen.move_up_old_rows(count.parse().unwrap_or(1).max(1));
                return true;
            }
            // In the top row this would be treated as a screen clear, and copy the line to the
            // history.
            Token::Csi("" | "0", b'J') => {
                self.screen.end_redraw();
                self.erase_below();
                return true;
            }
            Token::Csi(_, b'K' | b'm' | b'h' | b'l') | Token::Escape("(", _) => {}
            Token::Osc(..) | Token::Escape("", b'\\') => {}
            _ => self.screen.end_redraw(),
        }
        false
    }
}
