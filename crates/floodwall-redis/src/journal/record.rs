//! The bytes of a write in the store, in version 1. All numbers are big-endian.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use floodwall_core::Timestamp;
use floodwall_degrade::__private::storage::{
    Oldest, OrderingKey, Progress, State, StoredWrite, Write,
};

/// A position, a state with any progress, and a record, as a script gives them.
pub(super) type Row = (Vec<u8>, Vec<u8>, Vec<u8>);

/// The scripts read up to the id. The body comes last, so that a list can leave it out.
pub(super) fn encode(write: &Write) -> Vec<u8> {
    let mut record = Vec::with_capacity(write.size() as usize);
    record.put_slice(&lane(write.lane));
    record.put_u64(write.caller);
    record.put_f64(write.size() as f64);
    record.put_f64(write.body.len() as f64);
    for field in [
        write.tier.as_bytes(),
        write.id.as_bytes(),
        write.method.as_bytes(),
        write.uri.as_bytes(),
        &write.headers,
        &write.attrs,
        &write.context,
    ] {
        put_field(&mut record, field);
    }
    record.put_u64(millis(write.accepted_at));
    record.put_u64(write.lifetime.as_millis().try_into().unwrap_or(u64::MAX));
    record.put_slice(&write.body);
    record
}

pub(super) fn encode_progress(progress: &Progress) -> Vec<u8> {
    let mut bytes = Vec::new();
    for time in [progress.queued_at, progress.failed_at, progress.not_before] {
        bytes.put_u64(millis(time));
    }
    bytes.put_u32(progress.attempts);
    bytes.put_u32(progress.strikes);
    bytes.put_slice(progress.problem.as_deref().unwrap_or_default().as_bytes());
    bytes
}

pub(super) fn decode((position, progress, record): Row) -> Option<StoredWrite> {
    let mut record = Bytes::from(record);
    let (key, scheme) = (record.try_get_u64().ok()?, record.try_get_u64().ok()?);
    let caller = record.try_get_u64().ok()?;
    let (_size, body_len) = (record.try_get_f64().ok()?, record.try_get_f64().ok()?);
    let mut field = || {
        let length = record.try_get_u32().ok()? as usize;
        (length <= record.len()).then(|| record.split_to(length).to_vec())
    };
    let mut text = || String::from_utf8(field()?).ok();
    let write = Write {
        tier: text()?.into(),
        id: text()?,
        method: text()?,
        uri: text()?,
        headers: field()?,
        attrs: field()?,
        context: field()?,
        accepted_at: get_time(&mut record)?,
        lifetime: Duration::from_millis(record.try_get_u64().ok()?),
        lane: OrderingKey { key, scheme },
        caller,
        body: record,
    };
    let (&state, progress) = progress.split_first()?;
    Some(StoredWrite {
        position: (&position[..]).try_get_f64().ok()? as u64,
        body_len: body_len as u64,
        is_sound: true,
        state: [State::Waiting, State::SetAside, State::Overtaken]
            .into_iter()
            .find(|&known| letter(known) == state)?,
        progress: match progress {
            [] => Progress::new(write.accepted_at),
            progress => decode_progress(progress)?,
        },
        write,
    })
}

/// An entry of `order`.
pub(super) fn decode_oldest(mut entry: &[u8]) -> Option<Oldest> {
    Some(Oldest {
        subject: entry.try_get_u64().ok()?,
        scheme: entry.try_get_u64().ok()?,
        is_set_aside: entry.try_get_u8().ok()? != letter(State::Waiting),
        position: entry.try_get_f64().ok()? as u64,
    })
}

pub(super) fn lane(lane: OrderingKey) -> [u8; 16] {
    (u128::from(lane.key) << 64 | u128::from(lane.scheme)).to_be_bytes()
}

pub(super) fn position(position: u64) -> [u8; 8] {
    (position as f64).to_be_bytes()
}

/// How the entries of a tier begin in `ready`.
pub(super) fn queue(tier: &str) -> Vec<u8> {
    let mut queue = Vec::new();
    put_field(&mut queue, tier.as_bytes());
    queue
}

pub(super) fn letter(state: State) -> u8 {
    match state {
        State::Waiting => b'w',
        State::SetAside => b'a',
        State::Overtaken => b'o',
    }
}

pub(super) fn millis(time: Timestamp) -> u64 {
    time.as_nanos() / 1_000_000
}

fn decode_progress(mut bytes: &[u8]) -> Option<Progress> {
    Some(Progress {
        queued_at: get_time(&mut bytes)?,
        failed_at: get_time(&mut bytes)?,
        not_before: get_time(&mut bytes)?,
        attempts: bytes.try_get_u32().ok()?,
        strikes: bytes.try_get_u32().ok()?,
        problem: (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into()),
    })
}

fn put_field(bytes: &mut Vec<u8>, field: &[u8]) {
    bytes.put_u32(field.len().try_into().unwrap_or(u32::MAX));
    bytes.put_slice(field);
}

fn get_time(bytes: &mut impl Buf) -> Option<Timestamp> {
    Some(Timestamp::EPOCH + Duration::from_millis(bytes.try_get_u64().ok()?))
}
