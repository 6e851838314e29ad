//! Allocates a block of ports to each active task.

use std::collections::HashSet;

use crate::record::Record;
use crate::task::State;

const FIRST_PORT: u32 = 20_000;

const PORTS_PER_BLOCK: u32 = 10;

/// The blocks end below Linux's ephemeral port range.
const PORT_BLOCK_COUNT: u32 = 1_200;

pub fn get_first_port(record: &Record) -> u32 {
    FIRST_PORT
        + record.git_state.port_block.unwrap_or(record.task.id.0 % PORT_BLOCK_COUNT)
            * PORTS_PER_BLOCK
}

/// Allocates the block indexed by the task's id, or the next one that none of `others` uses.
pub fn assign_ports<'a>(record: &mut Record, others: impl Iterator<Item = &'a Record>) {
    let state = record.task.get_state();
    if state.is_final() || matches!(state, State::Draft | State::Ready) {
        record.git_state.port_block = None;
    } else if record.git_state.port_block.is_none() {
        let used_blocks: HashSet<_> =
            others.filter_map(|other| other.git_state.port_block).collect();
        let mut blocks =
            (0..PORT_BLOCK_COUNT).map(|offset| (record.task.id.0 + offset) % PORT_BLOCK_COUNT);
        record.git_state.port_block = blocks.find(|block| !used_blocks.contains(block));
    }
}
