//! Panes as terminals: what reaches the program, and what reaches the user.

use crate::harness::{Agent, Client, PREFIX, TestEnvironment, wait_until};

/// Starts a fake program, and attaches a client whose input goes to it.
fn attach_to_program(env: &TestEnvironment, cols: u16, rows: u16) -> (Agent, Client) {
    let (id, agent) = env.start_agent_task("Program");
    let client = env.attach_client(cols, rows, &["attach", &id]);
    set_modes(&agent, &client, "");
    (agent, client)
}

/// Returns once the emulator has processed `modes`.
fn set_modes(agent: &Agent, client: &Client, modes: &str) {
    let marker = format!("mark{}", client.lock_output().bytes.len());
    agent.print_output(format!("{modes}\x1b[H\x1b[2J{marker}"));
    client.wait_for_text(&marker);
}

/// Sends `keys`, and returns the bytes that the program receives.
fn forward_keys(agent: &mut Agent, client: &mut Client, keys: &str) -> String {
    client.send_keys(format!("{keys}§"));
    agent.read_input_until("§").replace('§', "")
}

/// The position of `text` on the screen, 1-based as in a mouse report.
fn find_position(client: &Client, text: &str) -> (usize, usize) {
    let screen = client.wait_for_text(text);
    let mut rows = (1..).zip(screen.lines());
    rows.find_map(|(row, line)| Some((line[..line.find(text)?].chars().count() + 1, row))).unwrap()
}

fn attach_to_shell(env: &TestEnvironment, cols: u16, rows: u16) -> (String, Client) {
    let id = env.run_successfully(&["new", "shell", "--agent", "shell", "--here"]);
    let client = env.attach_client(cols, rows, &["attach", &id]);
    client.wait_for_text("$ ");
    (id, client)
}

#[test]
fn keys_are_encoded_for_the_programs_input_modes() {
    let env = TestEnvironment::new();
    let (mut agent, mut client) = attach_to_program(&env, 120, 30);
    const SHIFT_ENTER: &str = "\x1b[13;2u";
    for (modes, keys, expected) in [
        ("", "a\r\n\t\x7f\x03\x1b[A\x1bOP\x1bxé", "a\r\n\t\x7f\x03\x1b[A\x1bOP\x1bxé"),
        ("", SHIFT_ENTER, "\x1b\r"),
        ("", "\x02\x02\x1c\x1c", "\x02\x1c"),
        ("", "\x1b[27uj", "\x1bj"),
        ("\x1b[?1h", "\x1b[A", "\x1bOA"),
        ("\x1b[>4;2m", SHIFT_ENTER, "\x1b[27;2;13~"),
        ("\x1b[>1u", "\x1b[27;2;13~\x1b[106;5u\r", "\x1b[13;2u\x1b[106;5u\r"),
        ("\x1b[>1u", "\x1b[27uj", "\x1b[27uj"),
        ("\x1b[?1004h", "\x1b[O\x1b[I", "\x1b[O\x1b[I"),
    ] {
        set_modes(&agent, &client, modes);
        assert_eq!(forward_keys(&mut agent, &mut client, keys), expected, "{modes:?}");
    }
}

#[test]
fn a_lone_escape_arrives_with_no_key_after_it() {
    let env = TestEnvironment::new();
    let (mut agent, mut client) = attach_to_program(&env, 120, 30);
    client.send_keys("\x1b");
    assert_eq!(agent.read_input_until("\x1b"), "\x1b");
}

#[test]
fn mouse_coordinates_are_pane_relative_and_a_split_report_leaks_nothing() {
    let env = TestEnvironment::new();
    let (mut agent, mut client) = attach_to_program(&env, 120, 30);
    set_modes(&agent, &client, "\x1b[?1003h\x1b[?1006h");
    client.wait_for_bytes("\x1b[?1003h");
    let (col, row) = find_position(&client, "mark");
    let click = format!("\x1b[<0;{};{}M\x1b[<0;{0};{1}m", col + 4, row + 2);
    assert_eq!(forward_keys(&mut agent, &mut client, &click), "\x1b[<0;5;3M\x1b[<0;5;3m");

    for (report, expected) in [
        (format!("\x1b[<35;{col};{row}M"), "\x1b[<35;1;1M"),
        ("\x1b]11;rgb:1111/2222/3333\x1b\\".into(), ""),
    ] {
        // The `x` proves that the first half has been read separately.
        client.send_keys(format!("x{}", &report[..6]));
        agent.read_input_until("x");
        assert_eq!(forward_keys(&mut agent, &mut client, &report[6..]), expected);
    }
}

#[test]
fn a_huge_paste_stays_one_paste_and_blocks_nothing() {
    let env = TestEnvironment::new();
    let (mut agent, mut client) = attach_to_program(&env, 120, 30);
    let paste = format!("\x1b[200~{}\x1b[201~", "0123456789abcde\r".repeat(5 << 16));
    client.send_keys(&paste);
    client.send_prefixed_key("?");
    client.wait_for_text("Command palette");
    let mut received_length = 0;
    // A terminal holds only a few kilobytes at a time, so this reads without pauses.
    wait_until("the whole paste", || {
        (0..2000).any(|_| {
            received_length = agent.peek_input().len();
            received_length >= paste.len()
        })
    });
    assert!(agent.peek_input() == paste.as_bytes());
}

#[test]
fn queries_are_answered_while_detached_with_the_last_terminals_colors() {
    let env = TestEnvironment::new();
    let (mut agent, mut client) = attach_to_program(&env, 120, 30);
    client.wait_for_bytes("\x1b]11;?");
    forward_keys(
        &mut agent,
        &mut client,
        "\x1b]11;rgb:fafa/f0f0/e6e6\x1b\\\x1b]4;1;rgb:cccc/0000/0000\x1b\\\x1b[?62c",
    );
    client.send_prefixed_key("d");
    client.wait_for_exit();
    agent.print_output("\x1b[3;4H\x1b[6n\x1b]11;?\x07\x1b]4;1;?\x07\x1b[?2026$p\x1b[?u\x1b[>q\x1b]52;c;?\x07\x1b[c");
    let replies = agent.read_input_until("\x1b\\\x1b[?");
    for reply in [
        "\x1b[3;4R",
        "11;rgb:fafa/f0f0/e6e6",
        "4;1;rgb:cccc/0000/0000",
        "\x1b[?2026;2$y",
        "\x1b[?0u",
        "|natamux",
    ] {
        assert!(replies.contains(reply), "{reply:?} in {replies:?}");
    }
    assert!(!replies.contains("]52"));
}

#[test]
fn colors_links_the_cursor_and_the_clipboard_reach_the_user() {
    let mut env = TestEnvironment::new();
    env.set_variable("COLORTERM", "truecolor");
    let (agent, client) = attach_to_program(&env, 120, 30);
    agent.print_output("\x1b[38;2;1;2;3m日本\x1b[m \x1b]8;;https://example.com/\x07link\x1b]8;;\x07\x1b[6 q\x1b]52;c;aGk=\x07");
    for bytes in
        ["38;2;1;2;3", "日本", "\x1b]8;;https://example.com/", "\x1b[6 q", "\x1b]52;c;aGk="]
    {
        client.wait_for_bytes(bytes);
    }
}

#[test]
fn an_unterminated_synchronized_frame_is_still_shown() {
    let env = TestEnvironment::new();
    let (agent, client) = attach_to_program(&env, 120, 30);
    agent.print_output("\x1b[?2026h\r\nnever ended");
    client.wait_for_text("never ended");
}

#[test]
fn history_is_scrolled_searched_and_copied() {
    let env = TestEnvironment::new();
    let (id, mut client) = attach_to_shell(&env, 120, 30);
    client.send_keys("seq -f 'row %g.' 12000\r");
    let (col, row) = find_position(&client, "row 12000.");
    let history = env.run_successfully(&["capture", &id, "--history"]);
    assert!(history.contains("row 2001.\n") && !history.contains("row 1500.\n"));

    client.send_keys(format!("\x1b[<64;{col};{row}M").repeat(20));
    client.wait_for_screen(|screen| !screen.contains("row 12000.") && screen.contains("row 119"));
    client.send_prefixed_key("[?row 5000\r");
    client.wait_for_text("row 5000.");
    client.send_keys("v$y");
    client.wait_for_bytes("\x1b]52;c;cm93IDUwMDAu");
    client.send_keys("echo pasted ");
    client.send_prefixed_key("]\r");
    env.wait_for_output(&id, "\npasted row 5000.");

    let (col, row) = find_position(&client, "row 11999.");
    client.send_keys(format!(
        "\x1b[<0;{col};{row}M\x1b[<32;{end};{row}M\x1b[<0;{end};{row}m",
        end = col + 8
    ));
    client.wait_for_bytes("\x1b]52;c;cm93IDExOTk5");
}

#[test]
fn lines_that_leave_a_region_at_the_top_enter_the_history() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Inline");
    agent.print_output(format!(
        "\x1b[1;5r\x1b[5;1H{}\x1b[r",
        String::from_iter((0..50).map(|n| format!("\r\nkept {n}.")))
    ));
    assert!(env.wait_for_output(&id, "kept 49.").contains("kept 0.\nkept 1.\n"));
}

#[test]
fn splitting_and_resizing_neither_cut_nor_repeat_text() {
    let env = TestEnvironment::new();
    let (id, mut client) = attach_to_shell(&env, 160, 30);
    client.send_keys("seq -f '%0150g' 60; echo end$?\r");
    client.wait_for_text("end0");
    let before = env.wait_for_output(&id, "end0\n$");
    client.send_prefixed_key("%");
    env.wait_for_task(&id, |task| task.terminals.len() == 2);
    for (cols, rows) in [(50, 12), (1, 1), (9, 3), (200, 50)] {
        client.resize(cols, rows);
        let frames = env.get_daemon_status().unwrap().frames;
        client.send_prefixed_key("o");
        wait_until("a frame", || env.get_daemon_status().unwrap().frames > frames);
    }
    client.wait_for_text("end0");
    assert_eq!(env.run_successfully(&["capture", &id, "--history"]), before);
}

#[test]
fn panes_are_zoomed_resized_and_closed() {
    let env = TestEnvironment::new();
    let (id, mut client) = attach_to_shell(&env, 90, 30);
    let mut read_width_after = |keys: &str, label: &str| {
        let frames = env.get_daemon_status().unwrap().frames;
        client.send_keys(keys);
        wait_until("a frame", || env.get_daemon_status().unwrap().frames > frames);
        client.send_keys(format!("stty size | sed 's/.* /{label}=/; s/$/;/'\r"));
        let width = |screen: &str| {
            screen.rsplit(&format!("{label}=")).next()?.split(';').next()?.parse::<u16>().ok()
        };
        width(&client.wait_for_screen(|screen| width(screen).is_some())).unwrap()
    };
    assert_eq!(read_width_after(&format!("{PREFIX}%"), "split"), 43);
    assert_eq!(read_width_after(&format!("{PREFIX}z"), "zoomed"), 88);
    assert!((44..88).contains(&read_width_after(&format!("{PREFIX}z{PREFIX}\x1b[1;5D"), "wider")));
    client.send_prefixed_key("xy");
    env.wait_for_task(&id, |task| task.terminals.len() == 1);
}

#[test]
fn the_grid_is_typed_into_and_the_picker_finds_a_task() {
    let env = TestEnvironment::new();
    let [(_, mut first), (_, mut second)] =
        ["Cart total", "Rate limiter"].map(|title| env.start_agent_task(title));
    first.print_output("\r\nfirst agent");
    second.print_output("\r\nsecond agent");
    let mut client = env.attach_client(160, 40, &["attach", "1"]);
    client.wait_for_text("first agent");
    client.send_prefixed_key("wrtlim\r");
    assert_eq!(forward_keys(&mut second, &mut client, "picked"), "picked");
    client.send_prefixed_key("g");
    client.wait_for_screen(|screen| {
        screen.contains("first agent") && screen.contains("second agent")
    });
    client.send_prefixed_key("o");
    assert_eq!(forward_keys(&mut first, &mut client, "in the grid"), "in the grid");
}

#[test]
fn the_active_client_sets_the_size() {
    let env = TestEnvironment::new();
    let (id, mut desktop) = attach_to_shell(&env, 200, 50);
    let other = env.run_successfully(&["new", "other", "--agent", "shell", "--here"]);
    let read_width = |id: &str, label: &str| {
        env.run_successfully(&["send", id, &format!("echo {label} $(stty size) $((1+1))")]);
        let printed = env
            .wait_for_task(id, |_| {
                env.run_successfully(&["capture", id]).lines().any(|line| line.starts_with(label))
            })
            .id;
        let screen = env.run_successfully(&["capture", &printed.to_string()]);
        screen
            .lines()
            .find_map(|line| {
                line.strip_prefix(label)?.split_whitespace().nth(1)?.parse::<u16>().ok()
            })
            .unwrap()
    };
    let (wide, hidden_width) = (read_width(&id, "first"), read_width(&other, "first"));

    let mut phone = env.attach_client(50, 20, &["attach", &id]);
    phone.wait_for_text("first");
    phone.send_keys("echo from the phone\r");
    desktop.wait_for_text("from the phone");
    assert_eq!((read_width(&id, "second"), read_width(&other, "second")), (48, hidden_width));
    desktop.send_keys("echo from the desk\r");
    desktop.wait_for_text("from the desk");
    assert_eq!(read_width(&id, "third"), wide);
}

#[test]
fn a_stalled_client_blocks_no_other_and_catches_up() {
    let env = TestEnvironment::new();
    let (id, stalled) = attach_to_shell(&env, 200, 50);
    let mut client = env.attach_client(200, 50, &["attach", &id]);
    client.wait_for_text("$ ");
    let stall = stalled.lock_output();
    let initial_length = client.lock_output().bytes.len();
    client.send_keys("od -x /dev/urandom\r");
    wait_until("more output than a terminal holds", || {
        client.lock_output().bytes.len() > initial_length + (300 << 10)
    });
    client.send_keys("\x03");
    client.wait_for_text("│$ ");
    client.send_keys("echo through$((1+1))\r");
    client.wait_for_text("through2");
    drop(stall);
    stalled.wait_for_text("through2");
}

#[test]
fn random_bytes_in_one_terminal_affect_no_other() {
    let env = TestEnvironment::new();
    let (id, mut client) = attach_to_shell(&env, 120, 30);
    let (_, agent) = env.start_agent_task("Garbage");
    let mut seed = 1_u32;
    for _ in 0..200 {
        let chunk: Vec<u8> = (0..256)
            .map(|_| {
                seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                seed.to_be_bytes()[0]
            })
            .collect();
        agent.print_output(chunk);
    }
    client.send_keys("echo sound$((1+1))\r");
    env.wait_for_output(&id, "\nsound2\n");
}

#[test]
#[ignore = "needs tmux and vim"]
fn vim_works_in_a_pane_inside_tmux() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "shell", "--agent", "shell", "--here"]);
    let settings = env.write_file(
        "tmux.conf",
        "set -s extended-keys on\nset -s escape-time 0\nset -g destroy-unattached on\n",
    );
    let mut tmux = env.build_command("tmux");
    tmux.arg("-S")
        .arg(env.root.join("tmux.sock"))
        .arg("-f")
        .arg(settings)
        .args(["new", "natamux attach 1"]);
    let mut client = Client::start(&tmux, 120, 30);
    client.wait_for_text("$ ");
    client.send_keys("vim -u NONE -N cart.txt\r");
    client.wait_for_text("total = 0");
    client.send_keys("A0 日本");
    client.wait_for_text("total = 00 日本");
    client.send_keys("\x1b");
    client.wait_for_screen(|screen| !screen.contains("INSERT"));
    client.send_keys(":wq\r");
    wait_until("the saved file", || {
        std::fs::read_to_string(env.repository.join("cart.txt"))
            .is_ok_and(|text| text == "total = 00 日本\n")
    });
    client.send_keys("\x1c%");
    env.wait_for_task(&id, |task| task.terminals.len() == 2);
}

#[test]
fn the_board_is_filtered_and_clicked() {
    let env = TestEnvironment::new();
    let [_, (_, second)] = ["Cart total", "Rate limiter"].map(|title| env.start_agent_task(title));
    second.print_output("\r\nsecond agent");
    let mut client = env.attach_client(120, 30, &["attach", "1"]);
    client.wait_for_text("Cart total");
    client.send_prefixed_key("b/rate\r");
    client.wait_for_screen(|screen| {
        screen.contains("1 of 2 tasks") && !screen.contains("Cart total")
    });
    let (col, row) = find_position(&client, "Rate limiter");
    client.send_keys(format!("\x1b[<0;{col};{row}M\x1b[<0;{col};{row}m").repeat(2));
    client.wait_for_text("second agent");
}
