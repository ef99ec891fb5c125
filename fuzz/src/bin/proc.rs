//! No text breaks the doctor, and what a process chooses (its name and its arguments) comes back
//! as it was and changes no other field.

#![no_main]

use sump_doctor::parse::{self, Stat};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sump_doctor::parse_everything(bytes);
    let name = String::from_utf8_lossy(bytes).into_owned();

    let arguments: Vec<&str> = name.split('\0').chain(["last"]).collect();
    assert_eq!(parse::words(&(arguments.join("\0") + "\0")), arguments);

    let status = format!("Name:\t{}\nThreads:\t3\n", name.replace('\n', "\\n"));
    assert_eq!(parse::number(&status, "Threads"), Some(3));

    let stat = format!("7 ({name}) T 3 5 5 0 -1 0 1 0 0 0 6 4 0 0 20 0 1 0 812 9000 44 0\n");
    let (parent, group, cpu_ticks, start_ticks, resident_pages) = (3, 5, 10, 812, 44);
    let expected = Stat { name, state: 'T', parent, group, cpu_ticks, start_ticks, resident_pages };
    assert_eq!(parse::stat(&stat), Some(expected));
});
