//! The common and combined formats of nginx and Apache:
//!
//! ```text
//! [VHOST] CLIENT IDENT USER [TIME] "REQUEST" STATUS BYTES ["REFERER" "AGENT" ["FORWARDED-FOR"]] ...
//! ```

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr};

use floodwall_core::Timestamp;
use http::header::{HOST, REFERER, USER_AGENT};
use http::{HeaderName, HeaderValue, Method, StatusCode, Uri};
use memchr::{memchr, memchr_iter, memchr2, memrchr};
use sha2::{Digest, Sha256};

use super::record::{Unreadable, parse_address, parse_target, since_epoch};
use super::{Record, Summary};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The quoted fields that follow the size.
const HEADERS: [HeaderName; 3] = [REFERER, USER_AGENT, FORWARDED_FOR];

pub(super) struct AccessLog {
    /// `HEADERS` up to the last that is wanted, with a gap for each that is not.
    headers: Vec<Option<HeaderName>>,
    /// The next line nearly always repeats it.
    last_time: Option<(Vec<u8>, Timestamp)>,
}

impl AccessLog {
    /// A reader that passes over the headers that are not `wanted`.
    pub(super) fn new(wanted: &[HeaderName]) -> Self {
        let mut headers = HEADERS
            .map(|name| wanted.contains(&name).then_some(name))
            .to_vec();
        while headers.pop_if(|name| name.is_none()).is_some() {}
        Self {
            headers,
            last_time: None,
        }
    }

    pub(super) fn parse(
        &mut self,
        line: &[u8],
        summary: &mut Summary,
    ) -> Result<Record, Unreadable> {
        let (who, time, mut rest) =
            split_at_time(line).ok_or("it is neither a JSON object nor a line of an access log")?;
        let mut record = Record::new(self.time(time)?, line);
        record.is_coarse = !time.contains(&b'.');

        let request = rest.quoted().ok_or("it ends within the request")?;
        (record.method, record.uri) = parse_request(&request).ok_or("it holds no HTTP request")?;
        record.status = match rest.word() {
            // Apache's and nginx's ways to say that no answer was sent.
            b"-" | [b'0', b'0', b'0'..=b'9'] => None,
            status => Some(StatusCode::from_bytes(status).map_err(|_| "it has no status")?),
        };
        record.response_bytes = match rest.word() {
            b"-" | b"" => 0,
            size => parse_size(size).ok_or("the size of its response is not a number")?,
        };
        read_caller(&String::from_utf8_lossy(who), &mut record, summary)?;
        read_headers(rest, &self.headers, &mut record);
        summary.from_access_log += 1;
        Ok(record)
    }

    fn time(&mut self, text: &[u8]) -> Result<Timestamp, Unreadable> {
        if let Some((_, at)) = self.last_time.as_ref().filter(|(last, _)| last == text) {
            return Ok(*at);
        }
        let time = jiff::Timestamp::strptime("%d/%b/%Y:%H:%M:%S%.f %z", text).ok();
        let time = time.or_else(|| str::from_utf8(text).ok()?.parse().ok());
        let time = time.ok_or("its time is not like 10/Oct/2025:13:55:36 +0000")?;
        let at = since_epoch(time.as_nanosecond())?;
        self.last_time = Some((text.to_owned(), at));
        Ok(at)
    }
}

/// The time is the bracket just before the request. An address or a user's name may hold others.
fn split_at_time(line: &[u8]) -> Option<(&[u8], &[u8], Fields<'_>)> {
    let is_before_request = |&at: &usize| line[at + 1..].trim_ascii_start().starts_with(b"\"");
    let close = memchr_iter(b']', line).find(is_before_request)?;
    let open = memrchr(b'[', &line[..close])?;
    Some((
        &line[..open],
        &line[open + 1..close],
        Fields(&line[close + 1..]),
    ))
}

fn parse_request(request: &[u8]) -> Option<(Method, Uri)> {
    let (method, rest) = request.split_at(memchr(b' ', request)?);
    let target = match memrchr(b' ', rest).map(|at| rest.split_at(at)) {
        Some((target, version)) if version.starts_with(b" HTTP/") => target,
        _ => rest,
    };
    let method = Method::from_bytes(method).ok()?;
    let uri = parse_target(&method, target.trim_ascii())?;
    Some((method, uri))
}

fn parse_size(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn read_caller(who: &str, record: &mut Record, summary: &mut Summary) -> Result<(), Unreadable> {
    let mut words = who.split_ascii_whitespace();
    let mut client = words.next().unwrap_or_default();
    if let Some(second) = words
        .clone()
        .next()
        .filter(|word| *word != "-" && parse_address(word).is_some())
        && !client.ends_with(',')
    {
        record
            .headers
            .extend(HeaderValue::try_from(client).map(|host| (HOST, host)));
        client = second;
        words.next();
    }
    record.peer = match parse_address(client.trim_end_matches(',')) {
        Some(address) => address,
        None if is_host_name(client) && words.clone().count() == 2 => {
            summary.named_clients += 1;
            stand_in(client)
        }
        None => return Err("it does not start with the client's address".into()),
    };
    let user: Vec<_> = words
        .skip(1)
        .filter(|word| !matches!(*word, "-" | "\"\""))
        .collect();
    if !user.is_empty() && !client.ends_with(',') {
        record.attrs.insert("user", user.join(" "));
    }
    Ok(())
}

fn is_host_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    text == "unix:" || text.bytes().all(is_allowed) && text.contains(char::is_alphabetic)
}

/// The same address for the same name, in the range 240.0.0.0/4, which no real client has.
fn stand_in(name: &str) -> IpAddr {
    let digest = Sha256::digest(name.to_ascii_lowercase());
    Ipv4Addr::new(digest[0] | 0xf0, digest[1], digest[2], digest[3]).into()
}

fn read_headers(mut rest: Fields<'_>, names: &[Option<HeaderName>], record: &mut Record) {
    for name in names {
        let Some(value) = rest.quoted() else { return };
        let Some(name) = name else { continue };
        // The third is the header in nginx's stock configuration, but anything in others.
        if *value != *b"-" && (name != FORWARDED_FOR || ends_with_address(&value)) {
            record
                .headers
                .extend(HeaderValue::from_bytes(&value).map(|value| (name.clone(), value)));
        }
    }
}

fn ends_with_address(list: &[u8]) -> bool {
    let last = list.rsplit(|&byte| byte == b',').next().unwrap_or_default();
    str::from_utf8(last).is_ok_and(|last| last.trim().parse::<IpAddr>().is_ok())
}

/// The fields that are left of a line.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn word(&mut self) -> &'a [u8] {
        let text = self.0.trim_ascii_start();
        let end = text
            .iter()
            .position(u8::is_ascii_whitespace)
            .unwrap_or(text.len());
        self.0 = &text[end..];
        &text[..end]
    }

    /// The next field, if it is in quotes. It ends at a quote before a space, because old servers
    /// do not escape the quotes within.
    fn quoted(&mut self) -> Option<Cow<'a, [u8]>> {
        let text = self.0.trim_ascii_start().strip_prefix(b"\"")?;
        let (mut end, mut has_escapes) = (0, false);
        loop {
            end += memchr2(b'"', b'\\', text.get(end..)?)?;
            match text[end] {
                b'\\' => (end, has_escapes) = (end + 2, true),
                _ if text.get(end + 1).is_none_or(u8::is_ascii_whitespace) => break,
                _ => end += 1,
            }
        }
        self.0 = &text[end + 1..];
        Some(if has_escapes {
            unescape(&text[..end]).into()
        } else {
            text[..end].into()
        })
    }
}

/// nginx writes `\x22`; Apache writes `\"`, `\\` and `\t` too.
fn unescape(mut text: &[u8]) -> Vec<u8> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).unwrap_or_default() as u8;
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match text {
            [b'\\', b'x', high, low, rest @ ..]
                if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() =>
            {
                (hex(high) << 4 | hex(low), rest)
            }
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIME: &str = "[10/Oct/2025:13:55:36 -0700]";

    fn parse(who: &str, rest: &str) -> Result<Record, Unreadable> {
        let line = format!("{who} {TIME} {rest}");
        AccessLog::new(&HEADERS).parse(line.as_bytes(), &mut Summary::default())
    }

    fn header(record: &Record, name: HeaderName) -> Option<&str> {
        let (_, value) = record.headers.iter().find(|(other, _)| *other == name)?;
        value.to_str().ok()
    }

    #[test]
    fn reads_every_field_of_a_combined_line() {
        let rest = r#""POST /a?b=1 HTTP/2.0" 401 17 "/from" "say \"hi\" \x22x\x22" "192.0.2.9, 10.0.0.1" rt=0.2"#;
        let record = parse("shop.example:443 2001:db8::1 - Ada [L]", rest).unwrap();
        assert_eq!(record.at.as_nanos(), 1_760_129_736_000_000_000);
        assert_eq!(
            (record.method.as_str(), &*record.uri.to_string()),
            ("POST", "/a?b=1")
        );
        assert_eq!(
            (record.status.unwrap().as_u16(), record.response_bytes),
            (401, 17)
        );
        assert_eq!(record.peer.to_string(), "2001:db8::1");
        assert_eq!(record.attrs.get("user"), Some("Ada [L]"));
        assert_eq!(header(&record, HOST), Some("shop.example:443"));
        assert_eq!(header(&record, REFERER), Some("/from"));
        assert_eq!(header(&record, USER_AGENT), Some(r#"say "hi" "x""#));
        assert_eq!(header(&record, FORWARDED_FOR), Some("192.0.2.9, 10.0.0.1"));
    }

    #[test]
    fn a_third_field_that_is_no_address_is_no_header() {
        let record = parse("192.0.2.1 - -", r#""GET /" 200 - "-" "-" "0.25""#).unwrap();
        assert!(record.headers.is_empty() && record.attrs.is_empty());
    }

    #[test]
    fn a_request_that_got_no_answer_has_no_status() {
        for status in ["-", "000", "009"] {
            let record = parse("192.0.2.1 - -", &format!("\"GET /\" {status} 0")).unwrap();
            assert_eq!(record.status, None);
        }
    }

    #[test]
    fn odd_bytes_in_a_target_are_encoded() {
        let record = parse("192.0.2.1 - -", r#""GET /a b\x00\xff HTTP/1.1" 400 0"#).unwrap();
        assert_eq!(record.uri, "/a%20b%00%FF");
    }

    #[test]
    fn what_never_was_a_request_is_not_replayed() {
        for request in ["-", "", r"\x16\x03\x01 \x02", "quit now"] {
            let error = parse("192.0.2.1 - -", &format!("\"{request}\" 400 0")).unwrap_err();
            assert_eq!(error, "it holds no HTTP request");
        }
    }

    #[test]
    fn each_host_name_has_an_address_of_its_own() {
        let peer = |who| parse(who, r#""GET / HTTP/1.0" 200 1"#).map(|record| record.peer);
        assert_eq!(
            peer("a.example - -").unwrap(),
            peer("A.example - -").unwrap()
        );
        assert_ne!(
            peer("a.example - -").unwrap(),
            peer("b.example - -").unwrap()
        );
        assert!(peer("192.0.2.999 - -").is_err());
        assert!(peer("Oct 10 13:55:36 web nginx: 192.0.2.1 - -").is_err());
    }

    #[test]
    fn no_cut_of_a_line_panics() {
        let line = format!(r#"[::1]:80 - u {TIME} "GET /\x4 \\ HTTP/1.1" 200 5 "\"" "é\"#);
        let (mut log, mut summary) = (AccessLog::new(&HEADERS), Summary::default());
        let read = (0..=line.len())
            .filter(|&end| log.parse(&line.as_bytes()[..end], &mut summary).is_ok());
        assert_eq!(read.count(), line.len() - line.find("200").unwrap() - 2);
    }
}
