//! `sump history`: lists the tool calls that were made, or shows one.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use sump_core::limits::parse_duration;
use sump_gateway::store::history::HistoryError;
use sump_gateway::store::history::read::{self, Filter, RUNNING, Reader, Record};
use sump_gateway::store::home::Home;
use sump_wire::text::one_line;

use crate::exit::{Exit, usage};
use crate::history_view::{HOW_TO_KEEP_MORE, Table, write_details};

const DEFAULT_ROWS: usize = 50;

/// However many calls are listed, only this many are in memory at once.
const PAGE_ROWS: usize = 1000;

const FOLLOW_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Show this call in full
    #[arg(conflicts_with_all = ["since", "server", "tool", "client", "failed", "count", "follow"])]
    id: Option<u64>,
    /// Only the calls of the last while, such as 30m or 1d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    /// Only the calls to this server; here and below, * and ? make a pattern
    #[arg(long)]
    server: Option<String>,
    /// Only the calls of this tool, named alone or as SERVER.TOOL
    #[arg(long)]
    tool: Option<String>,
    /// Only the calls of the client that gave this name
    #[arg(long)]
    client: Option<String>,
    /// Only the calls that failed, were refused or cancelled, or were cut off by a kill
    #[arg(long)]
    failed: bool,
    /// How many of the last calls to list [default: 50; with --json, all]
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<usize>,
    /// Keep listing calls, each when it ends
    #[arg(short, long)]
    follow: bool,
    /// Print each call as a JSON object on a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    for aside in read::files_set_aside(&home) {
        note(&format!("an earlier history was corrupt, and was set aside as {}", aside.display()));
    }
    let done = match args.id {
        Some(id) => show(&home, id, args.json),
        None => list(&home, args),
    };
    done.map(|()| Exit::Fine).map_err(|error| match error.downcast::<HistoryError>() {
        Ok(error) => anyhow::anyhow!("{}", error.explain(&home.history_file())),
        Err(error) => error,
    })
}

fn show(home: &Home, id: u64, json: bool) -> anyhow::Result<()> {
    let ids = [i64::try_from(id).unwrap_or(i64::MAX)];
    let found = Reader::open(home)?.map(|reader| reader.get(&ids)).transpose()?;
    let Some(record) = found.unwrap_or_default().pop() else {
        return Err(usage(format!("the history has no call {id}. See: sump history")));
    };
    if json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&record)?)?;
    } else {
        write_details(&mut anstream::stdout(), &record)?;
    }
    Ok(())
}

fn list(home: &Home, args: Args) -> anyhow::Result<()> {
    let Args { since, server, tool, client, failed, count, follow, json, .. } = args;
    let filter = Filter { since, server, tool, client, failed };
    let count = count.or((!json).then_some(DEFAULT_ROWS)).unwrap_or(usize::MAX);
    let mut output = Output { table: (!json).then(Table::new), failed_only: failed, running: None };
    let reader = Reader::open(home)?;
    if follow {
        return follow_calls(home, reader, filter, count, output);
    }
    let Some(reader) = reader else {
        note("no call has been recorded yet");
        return Ok(());
    };
    let ids = reader.last(&filter, count.saturating_add(1))?;
    let shown = &ids[ids.len().saturating_sub(count)..];
    output.print(&reader, shown)?;
    if let Some(table) = &output.table {
        if ids.is_empty() {
            note("no recorded call matches");
        } else if shown.len() < ids.len() {
            note(&format!("these are the last {count}; -n lists more"));
        }
        if table.lacks_arguments() {
            note(HOW_TO_KEEP_MORE);
        }
    }
    match reader.dropped()? {
        0 => {}
        dropped => note(&format!("{dropped} calls are missing: the disk was full or too slow")),
    }
    Ok(())
}

fn follow_calls(
    home: &Home,
    mut reader: Option<Reader>,
    filter: Filter,
    count: usize,
    mut output: Output,
) -> anyhow::Result<()> {
    // A call that is running now may yet fail, so `Output` judges that when it has ended.
    let with_running = Filter { failed: false, ..filter.clone() };
    let mut last_id = 0;
    output.running = Some(Vec::new());
    if let Some(reader) = &reader {
        last_id = reader.last_id()?;
        let running = reader.unended(&with_running, last_id)?;
        let mut ids = reader.last(&filter, count)?;
        ids.retain(|id| *id <= last_id);
        output.print(reader, &ids)?;
        let mut unlisted = reader.get(&running)?;
        unlisted.retain(|record| record.outcome == RUNNING && !ids.contains(&record.id));
        output.running.get_or_insert_default().extend(unlisted.iter().map(|record| record.id));
    }
    loop {
        std::thread::sleep(FOLLOW_EVERY);
        if reader.as_ref().is_none_or(Reader::is_stale) {
            reader = Reader::open(home)?;
            last_id = 0;
            output.running = Some(Vec::new());
        }
        let Some(reader) = &reader else { continue };
        let newest = reader.last_id()?;
        let mut ids = output.running.replace(Vec::new()).unwrap_or_default();
        ids.extend(reader.between(&with_running, last_id, newest)?);
        last_id = last_id.max(newest);
        output.print(reader, &ids)?;
    }
}

struct Output {
    /// `None` prints JSON.
    table: Option<Table>,
    failed_only: bool,
    /// While following, the calls that are held back until they end.
    running: Option<Vec<i64>>,
}

impl Output {
    fn print(&mut self, reader: &Reader, ids: &[i64]) -> anyhow::Result<()> {
        let mut out = BufWriter::new(anstream::stdout());
        for page in ids.chunks(PAGE_ROWS) {
            let mut records = reader.get(page)?;
            if let Some(running) = &mut self.running {
                running.extend(records.extract_if(.., |it| it.outcome == RUNNING).map(|it| it.id));
            }
            records.retain(|record: &Record| !self.failed_only || record.has_failed());
            if let Some(table) = &mut self.table {
                table.write(&mut out, &records)?;
                continue;
            }
            for record in &records {
                writeln!(out, "{}", serde_json::to_string(record)?)?;
            }
        }
        Ok(out.flush()?)
    }
}

/// Notes go to stderr, so that stdout holds only calls.
fn note(text: &str) {
    let _ = writeln!(io::stderr(), "sump: {}", one_line(text));
}
