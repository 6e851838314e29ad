use std::io::Write;

use tempfile::TempDir;

use super::*;
use crate::task::TaskId;

const NOW: Timestamp = Timestamp(1_800_000_000_000);

fn create_session_directory() -> (TempDir, SessionDirectory) {
    let worktree = TempDir::new().unwrap();
    let directory = SessionDirectory::new(worktree.path(), TaskId(1));
    directory.write_file(TOOL_EVENTS, "").unwrap();
    (worktree, directory)
}

fn build_done_request() -> Request {
    Request::Call(ToolCall::Done { summary: None })
}

fn send_done(directory: &SessionDirectory) -> CallId {
    let id = CallId::new_random();
    Inbox::new(directory)
        .send_request(&id, &build_done_request(), &"token".into(), None, NOW)
        .unwrap();
    id
}

fn append_raw_text(directory: &SessionDirectory, text: &str) {
    let file = File::options().append(true).open(directory.get_path().join(TOOL_EVENTS));
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

fn drain_inbox(directory: &SessionDirectory, cursor: &mut Cursor) -> Vec<CallId> {
    let mut ids = Vec::new();
    loop {
        let batch = Inbox::new(directory).read_batch(cursor).unwrap();
        ids.extend(batch.entries.into_iter().map(|entry| entry.id));
        if std::mem::replace(cursor, batch.cursor) == batch.cursor {
            return ids;
        }
    }
}

#[test]
fn call_receives_reply() {
    let (_worktree, directory) = create_session_directory();
    let (inbox, id) = (Inbox::new(&directory), CallId::new_random());
    let ask = Request::Ask { question: "Which\ndatabase?".into() };
    inbox.send_request(&id, &ask, &"token".into(), Some(AttemptId(3)), NOW).unwrap();
    assert_eq!(inbox.wait_for_reply(&id, Duration::ZERO), None);

    let Batch { entries, cursor } = inbox.read_batch(&Cursor::default()).unwrap();
    let (token, attempt) = (RunId::from("token"), Some(AttemptId(3)));
    let sent = Entry { id: id.clone(), token, attempt, at: Some(NOW), request: Ok(ask), cursor };
    assert_eq!(entries, [sent]);
    for reply in [Ok("Asked.".to_owned()), Err(Error::invalid_state("No.").with_hint("Later."))] {
        inbox.write_reply(&id, &reply).unwrap();
        assert_eq!(inbox.wait_for_reply(&id, Duration::ZERO), Some(reply));
    }
    inbox.write_cursor(&cursor).unwrap();
    let size = directory.read_file(TOOL_EVENTS).unwrap().unwrap().len();
    let cursor_json: Value =
        directory.read_file(TOOL_EVENT_STATE).unwrap().unwrap().parse().unwrap();
    assert_eq!(cursor_json, json!({ "offset": size }));
}

#[test]
fn only_complete_lines_of_pending_calls_are_read() {
    let ((_worktree, directory), mut cursor) = (create_session_directory(), Cursor::default());
    Inbox::new(&directory)
        .log_request(&CallId::new_random(), &build_done_request(), None, NOW)
        .unwrap();
    append_raw_text(&directory, "\nnoise\n{\"id\":\"../x\",\"tool\":\"done\"}\n{\"id\":\"a\",");
    assert_eq!(drain_inbox(&directory, &mut cursor), []);
    append_raw_text(&directory, "\"tool\":\"done\"}\r\n{\"torn");
    assert_eq!(drain_inbox(&directory, &mut cursor), [CallId("a".into())]);
    let after_partial_line = send_done(&directory);
    append_raw_text(&directory, &"x".repeat(3 * MAX_LINE_BYTES));
    let after_long_line = send_done(&directory);
    assert_eq!(drain_inbox(&directory, &mut cursor), [after_partial_line, after_long_line]);
}

#[test]
fn truncated_or_replaced_file_loses_no_call() {
    let ((_worktree, directory), mut cursor) = (create_session_directory(), Cursor::default());
    // The new file has the same size, is longer, is shorter, or is empty.
    for count in [2, 2, 3, 1, 0, 1] {
        std::fs::write(directory.get_path().join(TOOL_EVENTS), "").unwrap();
        let sent: Vec<_> = (0..count).map(|_| send_done(&directory)).collect();
        assert_eq!(drain_inbox(&directory, &mut cursor), sent);
    }
    std::fs::remove_dir_all(directory.get_path()).unwrap();
    let id = send_done(&directory);
    assert_eq!(drain_inbox(&directory, &mut cursor), [id]);
}

#[test]
fn concurrent_calls_do_not_interleave() {
    let (_worktree, directory) = create_session_directory();
    let mut sent: Vec<_> = std::thread::scope(|scope| {
        let caller = || (0..50).map(|_| send_done(&directory)).collect::<Vec<_>>();
        [(); 4]
            .map(|()| scope.spawn(caller))
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    let mut read = drain_inbox(&directory, &mut Cursor::default());
    sent.sort();
    read.sort();
    assert_eq!(read, sent);
}

#[test]
fn user_only_commands_and_oversized_calls_are_rejected() {
    let (_worktree, directory) = create_session_directory();
    let inbox = Inbox::new(&directory);
    for tool in ["approve", "skip", "land", "ask"] {
        append_raw_text(&directory, &format!("{}\n", json!({ "id": tool, "tool": tool })));
    }
    let entries = inbox.read_batch(&Cursor::default()).unwrap().entries;
    assert_eq!(entries.iter().filter(|entry| entry.request.is_err()).count(), 4);
    let ask = Request::Ask { question: "x".repeat(MAX_LINE_BYTES) };
    assert!(inbox.send_request(&CallId::new_random(), &ask, &"token".into(), None, NOW).is_err());
}
