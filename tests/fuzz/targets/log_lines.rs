//! Each line of traffic is run once, in order of time, or is named in printable text.

#![no_main]
#![allow(
    dead_code,
    reason = "the command uses more of its modules than this does"
)]

// The command is no library, so its modules are included. This file stands in for their parent.
#[path = "../../../crates/floodwall-cli/src/traffic/access_log.rs"]
mod access_log;
#[path = "../../../crates/floodwall-cli/src/traffic/json_lines.rs"]
mod json_lines;
#[path = "../../../crates/floodwall-cli/src/traffic/lines.rs"]
mod lines;
#[path = "../../../crates/floodwall-cli/src/traffic/order.rs"]
mod order;
#[path = "../../../crates/floodwall-cli/src/traffic/record.rs"]
mod record;
#[path = "../../../crates/floodwall-cli/src/traffic/summary.rs"]
mod summary;
#[path = "../../../crates/floodwall-cli/src/text.rs"]
mod text;

use std::io::BufReader;

use bytesize::ByteSize;

use self::record::Record;
use self::summary::Summary;

type Unreadable = std::borrow::Cow<'static, str>;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let headers = ["referer", "user-agent", "x-forwarded-for"].map(http::HeaderName::from_static);
    let (mut log, mut summary) = (access_log::AccessLog::new(&headers), Summary::default());
    let mut lines = lines::Lines::new(BufReader::with_capacity(61, bytes));
    let (mut order, mut held) = (order::Order::new(ByteSize::mib(1), true), 0);
    while let Some(line) = lines.next().unwrap() {
        let record = match line.text.first() {
            None => continue,
            Some(b'{') => json_lines::parse(line.text, &mut summary),
            Some(_) => log.parse(line.text, &mut summary),
        };
        match record {
            Ok(record) => {
                order.hold(record);
                held += 1;
            }
            Err(reason) => summary.count_unreadable(&line, text::printable(&reason)),
        }
    }
    let mut times = Vec::new();
    while let Some(records) = order.release(true, &mut summary).unwrap() {
        for record in records {
            times.push(text::utc(record.at));
            record.fill(&mut http::Request::default());
        }
    }
    assert!(times.is_sorted() && times.len() == held);
    let named = summary.first_unreadable.iter().map(ToString::to_string);
    assert!(
        named
            .chain(summary.warnings())
            .all(|text| !text.contains(char::is_control))
    );
});
