//! The body of the fuzz target, which needs private parts of this crate.

use crate::parse::{
    call, descriptor_limit, inode, mode, number, stat, state, wait, watches, words,
};

/// Runs every parser of this crate on `bytes`.
pub fn parse_everything(bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    std::hint::black_box((stat(text), number(text, "rchar"), words(text), descriptor_limit(text)));
    std::hint::black_box((inode(text, "pipe"), mode(text), watches(text), wait('S', text)));
    std::hint::black_box((state(text), call(text, "x86_64"), call(text, "aarch64")));
    std::hint::black_box(crate::sock_diag::replies(bytes));
    if let Ok(snapshot) = crate::Snapshot::from_json(bytes) {
        std::hint::black_box(crate::diagnose(&snapshot).to_string());
    }
}
