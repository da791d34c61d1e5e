//! A selector is the same once it is written and read again, and its keys agree with its
//! conditions. The lines are a selector, a pattern and a request.

#![no_main]

mod request;

use floodwall_core::{Condition, NoKey, Selector};
use floodwall_http::{Field, Head};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.splitn(3, '\n');
    let [selector, pattern, request] = [(); 3].map(|()| lines.next().unwrap_or_default());
    let Ok(field) = selector.parse::<Field>() else {
        return;
    };
    assert_eq!(field.to_string().parse(), Ok(field.clone()));
    let _ = field.key_part(pattern);

    let mut request = request::parse(request);
    let head = Head::of_mut(&mut request);
    if field.prepare(head).is_err() {
        return;
    }
    let is_absent = matches!(field.value(head), Err(NoKey::Absent));
    assert_eq!(field.clone().is_present().may_hold(head), !is_absent);
    let parsed = [field.clone().matches(pattern), field.clone().regex(pattern)];
    let mut conditions: Vec<_> = parsed.into_iter().flatten().collect();
    // An address is not matched as text.
    if field.clone().regex("").is_ok() {
        conditions.push(field.clone().prefix(pattern));
        conditions.push(field.clone().suffix(pattern));
        conditions.push(field.clone().contains(pattern));
    }
    for when in conditions {
        assert!(
            when.may_hold(head) || !when.holds(head),
            "it grants, but does not restrict"
        );
        assert!(!when.may_hold(head) || !is_absent);
    }
});
