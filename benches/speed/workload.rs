//! The output that the terminals print. It is deterministic, and no two lines are equal.

use std::path::Path;

use crate::Result;

const FLOOD_BYTES: usize = 16_000_000;
/// A redraw fits the pane of every multiplexer, including its borders and bars.
const REDRAW_COLS: usize = 150;
const REDRAW_ROWS: usize = 40;

const WORDS: &str = "Compiling Checking warning error test passed failed running the of in to for \
    with request handler session token buffer parse render update src/main.rs src/cart/total.ts \
    lib/limit.py expected found value type function module import return async await let const \
    if else match while true false null index length config server client cache query commit";
const WIDE_WORDS: &str = "日本語 端末 検索を 速くする 変更 テスト 合計 错误 文件 编译 完成 请求 한국어 \
    터미널 작업 成功 確認して ください 🚀 🎉 ✅ 🔥 📦 👍🏽";

struct TextGenerator {
    state: u64,
    words: Vec<&'static str>,
}

impl TextGenerator {
    fn new(words: &'static str) -> Self {
        Self { state: 1, words: words.split_whitespace().collect() }
    }

    fn next_below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % limit
    }

    fn next_word(&mut self) -> &'static str {
        let index = self.next_below(self.words.len());
        self.words[index]
    }

    /// A number followed by words, of at least `bytes` bytes.
    fn next_text(&mut self, bytes: usize) -> String {
        let mut text = format!("{:07x}", self.next_below(1 << 28));
        while text.len() < bytes {
            text.extend([" ", self.next_word()]);
        }
        text
    }

    fn next_color(&mut self) -> String {
        format!(
            "\x1b[38;2;{};{};{}m",
            self.next_below(256),
            self.next_below(256),
            self.next_below(256)
        )
    }
}

fn generate_flood(
    words: &'static str,
    mut generate_chunk: impl FnMut(&mut TextGenerator) -> String,
) -> Result<Vec<u8>> {
    let (mut generator, mut bytes) = (TextGenerator::new(words), Vec::new());
    while bytes.len() < FLOOD_BYTES {
        bytes.extend(generate_chunk(&mut generator).bytes());
    }
    Ok(bytes)
}

pub fn generate_plain_text() -> Result<Vec<u8>> {
    generate_flood(WORDS, |generator| generator.next_text(36) + "\n")
}

/// Each word has a color of its own.
pub fn generate_colored_text() -> Result<Vec<u8>> {
    generate_flood(WORDS, |generator| {
        String::from_iter((0..12).map(|_| generator.next_color() + generator.next_word() + " "))
            + "\x1b[m\n"
    })
}

pub fn generate_cjk_text() -> Result<Vec<u8>> {
    generate_flood(WIDE_WORDS, |generator| generator.next_text(100) + "\n")
}

pub fn generate_redraws() -> Result<Vec<u8>> {
    generate_flood(WORDS, |generator| {
        String::from_iter((1..=REDRAW_ROWS).map(|row| {
            let (color, text) = (generator.next_below(256), generator.next_text(REDRAW_COLS));
            format!("\x1b[{row};1H\x1b[38;5;{color}m{}\x1b[m", &text[..REDRAW_COLS])
        }))
    })
}

/// The recorded output of the real agents, repeated.
pub fn load_recordings() -> Result<Vec<u8>> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings/screens");
    let mut all = Vec::new();
    for agent in ["claude-code", "codex", "codex-inline", "copilot", "gemini"] {
        all.extend(std::fs::read(directory.join(agent).with_extension("raw"))?);
    }
    Ok(all.into_iter().cycle().take(FLOOD_BYTES).collect())
}

/// `lines` lines of about 80 columns.
pub fn generate_log(lines: usize) -> String {
    let mut generator = TextGenerator::new(WORDS);
    (0..lines).map(|_| generator.next_text(76) + "\n").collect()
}
