use crate::*;

#[test]
fn a_reserve_is_kept_empty_for_its_class() {
    let door = Door::new(fixed(10).reserve(1, 0.2));
    let mut low = door.crowd(20, LOW);
    assert_eq!(states(&mut low).matches('I').count(), 8);
    let mut high = door.crowd(3, HIGH);
    assert_eq!(states(&mut high), "IIw");
    drop(high);
    assert_eq!(states(&mut low).matches('I').count(), 8);
}

#[test]
fn rounding_a_reserve_shuts_nobody_out() {
    let door = Door::new(fixed(1).reserve(1, 0.6));
    assert_eq!(door.knock(LOW).state(), 'I');
}

/// The share of slots that the low rank gets while both ranks always have waiters.
fn low_share(config: AdmissionConfig) -> f64 {
    let door = Door::new(config.queue(20));
    let mut guests: Vec<(Rank, Guest)> = Vec::new();
    let mut low = 0;
    for _ in 0..1000 {
        guests.extend([HIGH, HIGH, HIGH, LOW].map(|rank| (rank, door.knock(rank))));
        guests.retain_mut(|(_, guest)| guest.state() != 'x');
        let oldest = guests
            .iter_mut()
            .position(|(_, guest)| guest.state() == 'I');
        low += u32::from(guests.remove(oldest.unwrap()).0 == LOW);
    }
    f64::from(low) / 1000.0
}

#[test]
fn a_minimum_share_progresses_under_constant_higher_load() {
    assert!(low_share(fixed(10)) < 0.01);
    for limit in [1, 3, 10] {
        let share = low_share(fixed(limit).min_share(5, 0.2));
        assert!((0.15..0.3).contains(&share), "{share} of {limit}");
    }
}

#[test]
fn tenants_take_turns_within_a_rank() {
    let door = Door::new(fixed(1));
    let tenants = ["noisy", "noisy", "noisy", "noisy", "noisy", "a", "b"];
    let guests = tenants.map(|tenant| door.knock_with(LOW, &[tenant.into()], CALL));
    let mut order = serve_all(guests.into());
    order[1..4].sort_unstable();
    assert_eq!(order, [0, 1, 5, 6, 2, 3, 4]);
}

#[test]
fn a_full_queue_drops_from_the_noisiest_tenant() {
    let door = Door::new(fixed(1).queue(3));
    let tenants = ["noisy", "noisy", "noisy", "noisy", "quiet", "noisy"];
    let mut guests = tenants.map(|tenant| door.knock_with(LOW, &[tenant.into()], CALL));
    assert_eq!(states(&mut guests), "Iwwxwx");
}
