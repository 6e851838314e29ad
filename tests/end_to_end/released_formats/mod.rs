//! What release 0.1.0 stored must keep opening, and what it printed as JSON must keep its keys and
//! values. New keys are allowed.
//!
//! The release's own binary wrote `tests/data_folders/release-0.1.0`, including the expected
//! outputs; only `populated.json` is written by hand. If a test here fails, fix the product and
//! leave the sample as it is. To extend it, build that release, and run:
//!
//! ```sh
//! NATAMUX_RELEASED_BINARY=path/to/natamux cargo test --test end_to_end write_sample -- --ignored
//! ```

mod archive;
mod json;
mod outputs;
mod recovery;
mod sample;
mod scenario;
mod stored_values;
