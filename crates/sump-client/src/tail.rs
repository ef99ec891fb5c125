//! A server's last log lines.

use std::collections::VecDeque;

use sump_wire::text::cut;

const LINE_BYTES: usize = 2048;

#[derive(Clone)]
pub struct Tail {
    lines: VecDeque<String>,
    most_lines: usize,
    /// How many of the lines the latest process wrote.
    fresh: usize,
}

impl Tail {
    pub fn new(most_lines: usize) -> Self {
        Self { lines: VecDeque::new(), most_lines, fresh: 0 }
    }

    /// Adds the lines of `text`. Only those that will stay are looked at.
    pub fn add(&mut self, prefix: &str, text: &[u8]) {
        let starts = memchr::memrchr_iter(b'\n', text).map(|at| at + 1).chain([0]);
        let mut end = text.len();
        let newest_first = starts.map(|start| &text[start..std::mem::replace(&mut end, start)]);
        let lines = newest_first.map(<[u8]>::trim_ascii_end).filter(|line| !line.is_empty());
        for line in lines.take(self.most_lines).collect::<Vec<_>>().into_iter().rev() {
            if self.lines.len() == self.most_lines {
                self.lines.pop_front();
            }
            let line = String::from_utf8_lossy(line);
            self.lines.push_back([prefix, &cut(&line, LINE_BYTES - prefix.len())].concat());
            self.fresh = (self.fresh + 1).min(self.lines.len());
        }
    }

    pub fn begin_process(&mut self) {
        self.fresh = 0;
    }

    pub fn into_lines(self) -> Vec<String> {
        self.lines.into()
    }

    /// As many of the latest process's last lines as fit in `bytes`.
    pub fn into_quote(mut self, mut bytes: usize) -> Vec<String> {
        let fits =
            |line: &&String| bytes.checked_sub(line.len()).map(|left| bytes = left).is_some();
        let count = self.lines.iter().rev().take(self.fresh).take_while(fits).count();
        self.lines.split_off(self.lines.len() - count).into()
    }
}
