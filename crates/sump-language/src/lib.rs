//! Words: what somebody typed or said, turned into names and a tool's arguments. No I/O.
//!
//! [`search`] ranks tools for some words. [`understand`] turns a sentence into calls, in steps:
//!
//! 1. `words`, `numbers` and `language` give each word a role and a meaning, from the language's
//!    file in `languages/`.
//! 2. `requests` splits the sentence where it asks for several things.
//! 3. For each likely tool, `texts`, `choices` and `quantities` find the arguments, and `reading`
//!    weighs the words that are left against the tool's `vocabulary`.
//! 4. `matcher` takes the best reading, if it accounts for every word and has no close rival.
//!
//! This crate is internal to sump and may change in any release. Programs use `sump-client`.

pub mod answers;
pub mod arguments;
mod choices;
mod filling;
mod language;
mod matcher;
mod numbers;
mod parameter;
mod phrases;
mod pointing;
pub mod proposal;
mod quantities;
mod reading;
mod requests;
pub mod schema;
pub mod search;
mod sentence;
pub mod spelling;
mod terms;
mod texts;
mod tool;
mod vocabulary;
mod words;

pub use language::{Answer, Language};
pub use matcher::{Match, Matcher, Reason, Understanding};
pub use parameter::{Kind, Parameter, Range, spelled};
pub use requests::{MAX_SENTENCE, understand};
pub use sentence::Hold;
pub use tool::{Arguments, Effect, NamedValue, Tool};
pub use words::first_sentence;
