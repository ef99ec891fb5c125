//! Has the linker put the functions that `wrap`, `connect` and the daemon usually run next to
//! each other.
//!
//! Linux maps a program 64 KiB at a time, so scattered functions would make most of it resident in
//! every process. A name in the list that no longer exists does no harm.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=function-order.ld");
    let setting = |name| env::var(name).unwrap_or_default();
    // The default linkers understand the script. Others, such as mold, do not.
    let has_own_linker =
        !setting("RUSTC_LINKER").is_empty() || setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if setting("CARGO_CFG_TARGET_OS") == "linux"
        && setting("PROFILE") == "release"
        && !has_own_linker
    {
        println!(
            "cargo::rustc-link-arg-bins=-T{}/function-order.ld",
            setting("CARGO_MANIFEST_DIR")
        );
    }
}
