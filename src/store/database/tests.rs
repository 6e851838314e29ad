use super::*;

fn create_store() -> (tempfile::TempDir, Store) {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&directory.path().join("natamux.db")).unwrap();
    (directory, store)
}

fn build_event_change(kind: EventKind, receipt: Option<&str>) -> Change {
    let receipt = receipt.map(|id| Receipt { id: id.into(), expires: None });
    Change { events: vec![Event::new(kind)], receipt, ..Change::default() }
}

#[test]
fn commit_is_atomic() {
    let (_directory, store) = create_store();
    store
        .commit(
            TaskId(1),
            &"first",
            &build_event_change(EventKind::TaskCreated, Some("call")),
            Timestamp(1),
        )
        .unwrap();
    store
        .commit(
            TaskId(1),
            &"second",
            &build_event_change(EventKind::TaskRenamed, Some("call")),
            Timestamp(2),
        )
        .unwrap_err();
    assert_eq!(store.load_records().unwrap(), [(TaskId(1), Ok("first".to_owned()))]);
    assert_eq!(store.load_events_after(None, 0, 10).unwrap().len(), 1);
}

#[test]
fn known_and_unknown_event_types_load_and_print() {
    let (_directory, store) = create_store();
    store.commit(TaskId(1), &(), &Change::default(), Timestamp(1)).unwrap();
    for (name, expected) in [
        ("agent.turn-ended", EventKind::AgentTurnEnded),
        ("task.moved", EventKind::Unknown("task.moved".to_owned())),
    ] {
        let insert = "INSERT INTO events (task, at, type, data) VALUES (1, 1, ?, '{}')";
        store.database.execute(insert, [name]).unwrap();
        let event = store.load_latest_events(TaskId(1), 1).unwrap().remove(0).event;
        assert_eq!(event.kind, expected);
        assert_eq!(event.kind.to_string(), name);
        let json = serde_json::json!({ "type": name });
        assert_eq!(serde_json::to_value(&event).unwrap(), json);
        assert_eq!(serde_json::from_value::<Event>(json).unwrap(), event);
    }
}

#[test]
fn task_id_is_never_reused() {
    let (_directory, store) = create_store();
    let id = store.allocate_task_id().unwrap();
    store.commit(id, &(), &Change::default(), Timestamp(1)).unwrap();
    store.delete_task(id).unwrap();
    assert_eq!((id, store.allocate_task_id().unwrap()), (TaskId(1), TaskId(2)));
}

#[test]
fn activity_events_are_trimmed_first_and_event_count_is_bounded() {
    let (_directory, store) = create_store();
    store
        .commit(TaskId(1), &(), &build_event_change(EventKind::TaskCreated, None), Timestamp(1))
        .unwrap();
    for _ in 0..1000 {
        store
            .commit(
                TaskId(1),
                &(),
                &build_event_change(EventKind::AgentActivity, None),
                Timestamp(2),
            )
            .unwrap();
    }
    let events = store.load_events_after(Some(TaskId(1)), 0, 5000).unwrap();
    assert_eq!(events[0].event.kind, EventKind::TaskCreated);
    assert!(
        (MAX_ACTIVITY_EVENTS..=MAX_ACTIVITY_EVENTS + TRIM_INTERVAL)
            .contains(&(events.len() as u32))
    );

    let events = vec![Event::new(EventKind::TaskState); 2 * MAX_EVENTS as usize];
    store.commit(TaskId(1), &(), &Change { events, ..Change::default() }, Timestamp(3)).unwrap();
    let retained_count =
        store.load_events_after(Some(TaskId(1)), 0, u32::MAX).unwrap().len() as u32;
    assert!((MAX_EVENTS..=MAX_EVENTS + TRIM_INTERVAL).contains(&retained_count));
}

#[test]
fn newer_or_corrupt_database_is_rejected_and_unmodified() {
    let (directory, store) = create_store();
    let path = directory.path().join("natamux.db");
    store.database.pragma_update(None, "user_version", 99).unwrap();
    drop(store);
    let newer = std::fs::read(&path).unwrap();
    for (bytes, cause) in [(newer, "newer natamux"), (vec![b'x'; 5000], "damaged")] {
        std::fs::write(&path, &bytes).unwrap();
        assert!(Store::open(&path).err().unwrap().message.contains(cause));
        assert_eq!(std::fs::read(&path).unwrap(), bytes);
    }
}

#[test]
fn commit_on_full_disk_fails_and_rolls_back() {
    let (_directory, store) = create_store();
    store.commit(TaskId(1), &"small", &Change::default(), Timestamp(1)).unwrap();
    store.database.pragma_update(None, "max_page_count", 1).unwrap();
    let error = store
        .commit(TaskId(1), &"x".repeat(100_000), &Change::default(), Timestamp(2))
        .unwrap_err();
    assert!(error.message.contains("is full"), "{error}");
    assert_eq!(error.kind, crate::error::ErrorKind::DiskFull);
    assert!(std::error::Error::source(&error).unwrap().is::<rusqlite::Error>());
    assert_eq!(store.load_records().unwrap(), [(TaskId(1), Ok("small".to_owned()))]);
    assert_eq!((store.disk_full_count(), store.has_free_space()), (1, false));
}

#[test]
fn checkpoints_use_full_fsync() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&directory.path().join("natamux.db")).unwrap();
    let is_enabled =
        store.database.pragma_query_value(None, "checkpoint_fullfsync", |row| row.get(0));
    assert_eq!(is_enabled, Ok(true));
}
