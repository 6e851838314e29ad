//! A scripted agent. It has no model, but it runs hooks, `natamux done` and `natamux ask` as a real
//! agent does.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use super::script::{DOCUMENTS, Step, TASKS};
use crate::cli::output;
use crate::error::{Context, Result};
use crate::platform::fs::write_atomically;
use crate::terminal::{Input, InputParser, KeyCode, KeyModifiers};
use crate::text::{normalize_newlines, to_printable, to_single_line};

const STEP_DELAY: Duration = Duration::from_millis(600);
const BACKGROUND_JOB_DURATION: Duration = Duration::from_secs(45);

struct ScriptedAgent {
    inputs: Receiver<Input>,
}

pub fn run_agent(first_prompt: String) -> Result<()> {
    crossterm::terminal::enable_raw_mode().context("read the keyboard")?;
    let (sender, inputs) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut parser, mut chunk) = (InputParser::default(), [0; 4096]);
        while let Ok(count @ 1..) = std::io::stdin().read(&mut chunk) {
            parser.feed(&chunk[..count]).into_iter().for_each(|input| drop(sender.send(input)));
        }
    });
    let result = ScriptedAgent { inputs }.run_script(first_prompt);
    crossterm::terminal::disable_raw_mode().context("restore the terminal").and(result)
}

fn print_text(text: &str) -> Result<()> {
    output::print_bytes(text.replace('\n', "\r\n").as_bytes())
}

/// Uses Claude Code's payload format, which is the best documented.
fn start_hook(event: &str, mut payload: Value, options: &[&str]) -> Result<Child> {
    payload["hook_event_name"] = event.into();
    let mut command = Command::new("natamux");
    let command = command
        .args(["hook", "claude-code"])
        .args(options)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = command.spawn().context("run a hook")?;
    child
        .stdin
        .take()
        .map(|mut input| input.write_all(payload.to_string().as_bytes()))
        .transpose()
        .context("write a hook's input")?;
    Ok(child)
}

fn run_hook(event: &str, payload: Value) -> Result<()> {
    start_hook(event, payload, &[])?.wait().map(drop).context("run a hook")
}

fn use_tool(name: &str, argument: &str, action: impl FnOnce() -> Result<()>) -> Result<()> {
    let call = json!({ "tool_name": name, "tool_input": { if name == "Bash" { "command" } else { "file_path" }: argument } });
    run_hook("PreToolUse", call.clone())?;
    print_text(&format!(
        "\x1b[32m●\x1b[m \x1b[1m{name}\x1b[m {}\n",
        to_single_line(argument, 200)
    ))?;
    std::thread::sleep(STEP_DELAY);
    action()?;
    run_hook("PostToolUse", call)
}

fn write_file(path: &str, content: &str) -> Result<()> {
    let absolute_path = std::path::absolute(path).context("find the worktree")?;
    use_tool("Write", path, || write_atomically(&absolute_path, content.as_bytes(), 0o644))
}

fn call_natamux(arguments: &[&str]) -> Result<()> {
    use_tool("Bash", &format!("natamux {}", shell_words::join(arguments)), || {
        let output = Command::new("natamux").args(arguments).output().context("run natamux")?;
        print_text(&format!(
            "  \x1b[2m{}\x1b[m\n\n",
            to_single_line(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), 300)
                .replace(". ", ".\n  ")
        ))
    })
}

impl ScriptedAgent {
    fn run_script(&self, first_prompt: String) -> Result<()> {
        print_text(
            "\x1b[H\x1b[2J\x1b[?2004h\x1b[7m Scripted demo agent \x1b[m \x1b[2mThere is no model here: it follows a script.\x1b[m\n\n",
        )?;
        run_hook("SessionStart", json!({ "source": "startup" }))?;
        let task = TASKS.iter().find(|task| first_prompt.starts_with(task.title));
        let mut turns = VecDeque::from_iter(task.map_or(&[][..], |task| task.turns));
        let mut next = Some(first_prompt).filter(|prompt| !prompt.is_empty());
        while let Some(prompt) =
            next.take().map_or_else(|| self.read_prompt(), |prompt| Ok(Some(prompt)))?
        {
            print_text(&format!(
                "\r\x1b[K\x1b[1m> {}\x1b[m\n\n",
                to_single_line(prompt.lines().next().unwrap_or_default(), 200)
            ))?;
            run_hook("UserPromptSubmit", json!({ "prompt": prompt }))?;
            let final_message = match turns.pop_front() {
                Some(steps) => self.run_steps(steps)?,
                None => run_default_turn(&prompt).map(|()| "")?,
            };
            run_hook("Stop", json!({ "last_assistant_message": final_message }))?;
        }
        Ok(())
    }

    fn run_steps(&self, steps: &[Step]) -> Result<&'static str> {
        for step in steps {
            match *step {
                Step::Print(text) => print_text(&format!("\n{text}\n\n"))?,
                Step::Read(path) => use_tool("Read", path, || Ok(()))?,
                Step::Write(path, content) => write_file(path, content)?,
                Step::Run(command) if self.request_permission(command)? => {
                    use_tool("Bash", command, || {
                        print_text("  \x1b[2m3 passed (scripted)\x1b[m\n")
                    })?
                }
                Step::Run(_) => return Ok("I did not run the tests. Shall I go on without them?"),
                Step::Ask(question) => call_natamux(&["ask", question])?,
                Step::WaitFor(command) => {
                    run_hook(
                        "Stop",
                        json!({ "background_tasks": [{ "type": "shell", "command": command }] }),
                    )?;
                    std::thread::sleep(BACKGROUND_JOB_DURATION);
                    run_hook("UserPromptSubmit", json!({ "prompt": "<task-notification>" }))?;
                }
                Step::Done(summary) => call_natamux(&["done", "--summary", summary])?,
            }
        }
        Ok("")
    }

    /// The first answer applies, whether it comes from the pane or through the waiting hook.
    fn request_permission(&self, command: &str) -> Result<bool> {
        print_text(&format!("\x1b[33m?\x1b[m Allow \x1b[1m{command}\x1b[m?  y: yes  n: no "))?;
        let request = json!({ "tool_name": "Bash", "tool_input": { "command": command } });
        let mut hook_process = start_hook("PermissionRequest", request, &["--wait"])?;
        let mut decision = String::new();
        let is_allowed = loop {
            if let Ok(Input::Key(key)) = self.inputs.recv_timeout(STEP_DELAY / 10)
                && let Some(letter @ ('y' | 'n')) = key.to_char()
            {
                break letter == 'y';
            }
            if let (Ok(Some(_)), Some(stdout)) = (hook_process.try_wait(), &mut hook_process.stdout)
                && stdout.read_to_string(&mut decision).is_ok_and(|count| count > 0)
            {
                break decision.contains("\"allow\"");
            }
        };
        let _ = hook_process.kill().and_then(|()| hook_process.wait());
        print_text("\r\x1b[K").map(|()| is_allowed)
    }

    /// `None` after Ctrl+C or Ctrl+D.
    fn read_prompt(&self) -> Result<Option<String>> {
        let mut prompt = String::new();
        loop {
            print_text(&format!(
                "\r\x1b[K> {}{}",
                to_single_line(&prompt, 60),
                if prompt.ends_with(' ') { " " } else { "" }
            ))?;
            match self.inputs.recv() {
                Ok(Input::Paste(text)) => {
                    prompt += &to_printable(&normalize_newlines(&String::from_utf8_lossy(&text)))
                }
                Ok(Input::Key(key)) => match key.to_parts() {
                    (KeyCode::Enter, _) if !prompt.is_empty() => return Ok(Some(prompt)),
                    (KeyCode::Char('c' | 'd'), KeyModifiers::CTRL) => return Ok(None),
                    (KeyCode::Backspace, _) => drop(prompt.pop()),
                    _ => prompt.extend(key.to_char()),
                },
                Ok(_) => {}
                Err(_) => return Ok(None),
            }
        }
    }
}

/// Writes the documents that `prompt` requests, or else a note, and finishes the stage.
fn run_default_turn(prompt: &str) -> Result<()> {
    let tokens = prompt
        .lines()
        .filter(|line| line.starts_with("Write your result"))
        .flat_map(str::split_whitespace);
    let paths: Vec<_> = tokens
        .filter(|word| word.starts_with(".natamux/"))
        .map(|path| path.trim_end_matches(['.', ',']))
        .collect();
    for path in &paths {
        write_file(
            path,
            DOCUMENTS.iter().find(|(part, _)| path.contains(part)).map_or("", |(_, text)| text),
        )?;
    }
    if paths.is_empty() {
        let request = to_single_line(prompt.lines().next().unwrap_or_default(), 200);
        write_file(
            &format!("notes/{}.md", crate::git::slugify(&request)),
            &format!("A real agent would work on this: {request}\n"),
        )?;
    }
    call_natamux(&["done"])
}
