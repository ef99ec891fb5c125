//! sump's promises, each tested through the library and through `wrap`.

/// Makes two tests of each function that takes a [`Way`].
macro_rules! both_ways {
    ($($test:ident),* $(,)?) => {
        mod through_the_library {
            $(#[test] fn $test() { super::$test(super::Way::Library) })*
        }
        mod through_wrap {
            $(#[test] fn $test() { super::$test(super::Way::Wrap) })*
        }
    };
}

mod caller;
mod faults;
mod incident;
mod once;
mod recovery;

use caller::{Caller, Way};
