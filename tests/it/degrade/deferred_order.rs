//! A caller's writes run in the order in which they were accepted.

use floodwall::degrade::{Selection, Tier, Unordered, Writes};
use floodwall::http::header;

use super::rig::{SECOND, eventually};
use super::shop::{ADA, BOB, Shop, Storage, on_each_storage, tier};

on_each_storage!(
    a_callers_unordered_writes_that_hang_leave_room_for_others,
    a_reload_may_not_stop_a_tier_deferring_while_its_writes_wait,
    a_callers_new_writes_queue_behind_its_waiting_ones,
    a_caller_is_the_same_when_its_other_attrs_change,
    order_holds_when_a_reload_renames_the_tier_or_changes_its_order_by,
    a_callers_writes_in_one_tier_do_not_wait_for_those_in_another,
    unordered_writes_wait_for_no_other,
    a_callers_unordered_writes_take_turns_with_other_callers,
    a_write_that_is_set_aside_is_marked_once_a_later_one_has_run,
);

async fn a_callers_new_writes_queue_behind_its_waiting_ones(on: &Storage) {
    let by_cart = tier().order_by(header("x-cart"));
    for (tier, name) in [(tier(), "attr:user"), (by_cart, "x-cart")] {
        let shop = Shop::undrained(on, |config| config.tier(tier));
        let drainer = shop.rig.degrade.run_deferred(shop.rig.app.clone());
        shop.defer(&[(name, "ada")], "first").await;
        shop.switch_on();
        shop.defer(&[(name, "ada")], "second").await;
        assert_eq!(shop.post(&[(name, "bob")], "bob's").await, 200);
        tokio::spawn(drainer);
        shop.drain().await;
        assert_eq!(shop.post(&[(name, "ada")], "third").await, 200);
        assert_eq!(shop.bodies(), ["bob's", "first", "second", "third"]);
    }
}

async fn a_caller_is_the_same_when_its_other_attrs_change(on: &Storage) {
    for name in ["attr:user", "attr:customer_id", "attr:tenantId"] {
        let shop = Shop::undrained(on, |config| config);
        let _drainer = shop.rig.degrade.run_deferred(shop.rig.app.clone());
        let free = [(name, "7"), ("attr:plan", "free"), ("attr:session", "a")];
        shop.defer(&free, "first").await;
        shop.switch_on();
        let gold = [(name, "7"), ("attr:plan", "gold"), ("attr:session", "b")];
        shop.defer(&gold, "second").await;
        assert_eq!(shop.post(&[(name, "8"), free[1]], "another's").await, 200);
    }
}

async fn order_holds_when_a_reload_renames_the_tier_or_changes_its_order_by(on: &Storage) {
    let by = |tier: Tier, name| tier.order_by(header(name));
    let renamed = || Tier::new("ratings", 3).writes(Writes::Defer);
    for (before, after, later_user) in [
        (tier(), renamed(), "ada"),
        (tier(), by(tier(), "x-item"), "ada"),
        (by(tier(), "x-item"), tier(), "ada"),
        (by(tier(), "x-item"), by(tier(), "x-cart"), "ada"),
        (by(tier(), "x-cart"), by(renamed(), "x-cart"), "her sister"),
    ] {
        let shop = Shop::new(on, |config| config.tier(before));
        let headers = |user, item| [("attr:user", user), ("x-item", item), ("x-cart", "7")];
        for (item, body) in [("tea", "old"), ("jam", "old")] {
            shop.defer(&headers("ada", item), body).await;
        }
        let degrade = &shop.rig.degrade;
        degrade
            .reconfigure(degrade.config().tiers([after]))
            .unwrap();
        shop.fail_with(503);
        shop.switch_on();
        shop.defer(&headers(later_user, "bun"), "new").await;
        shop.until(SECOND, || shop.bodies().len() > 5).await;
        shop.fail_with(None);
        shop.drain().await;
        let bodies = shop.bodies();
        let first_new = bodies.iter().position(|body| body == "new");
        assert_eq!(first_new, Some(bodies.len() - 1), "{bodies:?}");
    }
}

async fn a_callers_writes_in_one_tier_do_not_wait_for_those_in_another(on: &Storage) {
    let orders = Tier::new("orders", 1).when(header("x-order").is_present());
    let shop = Shop::new(on, |config| config.tier(orders.writes(Writes::Defer)));
    shop.defer(ADA, "review").await;
    assert_eq!(shop.post(&[ADA[0], ("x-order", "1")], "order").await, 200);
}

async fn unordered_writes_wait_for_no_other(on: &Storage) {
    let shop = Shop::new(on, |config| {
        config.tier(tier().order_by(Unordered)).drain_concurrency(4)
    });
    for body in ["503", "hang", "a", "b", "c", "d"] {
        shop.defer(ADA, body).await;
    }
    shop.switch_on();
    assert_eq!(shop.post(ADA, "live").await, 200);
    // Those that share the hung write's lane run when it is cut off.
    shop.until(SECOND, || shop.stats().completed == 4).await;
    assert_eq!(shop.stats().waiting, 2);
}

async fn a_callers_unordered_writes_take_turns_with_other_callers(on: &Storage) {
    let shop = Shop::new(on, |config| {
        config.tier(tier().order_by(Unordered)).drain_concurrency(2)
    });
    for _ in 0..40 {
        shop.defer(ADA, "flood").await;
    }
    shop.defer(BOB, "bob's").await;
    shop.rig.clock.advance(SECOND);
    shop.drain().await;
    assert!(shop.bodies()[..6].contains(&"bob's".into()));
}

async fn a_write_that_is_set_aside_is_marked_once_a_later_one_has_run(on: &Storage) {
    let shop = Shop::new(on, |config| config);
    let (cy, dee) = (&[("attr:user", "cy")], &[("attr:user", "dee")]);
    let by_deferred = shop.defer(ADA, "422").await;
    shop.defer(ADA, "fine").await;
    let by_live = shop.defer(BOB, "422").await;
    shop.defer(cy, "422").await;
    shop.defer(cy, "422").await;
    shop.drain().await;
    assert_eq!(shop.post(BOB, "live").await, 200);
    assert_eq!(shop.post(dee, "live").await, 200);
    let overtaken = shop.list(Selection::Overtaken).await;
    assert!(
        overtaken
            .iter()
            .map(|it| &it.id)
            .eq([&by_deferred, &by_live])
    );
    assert!(overtaken.iter().all(|it| it.overtaken && it.set_aside));

    shop.fail_with(200);
    assert_eq!(
        shop.journal().discard(Selection::Overtaken).await.unwrap(),
        2
    );
    assert_eq!(shop.journal().retry(Selection::All).await.unwrap(), 2);
    eventually(|| shop.stats().completed == 3).await;
    assert_eq!((shop.stats().set_aside, shop.stats().bytes), (0, 0));
}

async fn a_reload_may_not_stop_a_tier_deferring_while_its_writes_wait(on: &Storage) {
    let shop = Shop::new(on, |config| config);
    shop.defer(ADA, "old").await;
    let degrade = &shop.rig.degrade;
    let reload = |tiers: Vec<Tier>| degrade.reconfigure(degrade.config().tiers(tiers));
    for tiers in [vec![Tier::new("reviews", 3)], vec![]] {
        assert!(reload(tiers).unwrap_err().problem().contains("waiting"));
    }
    shop.drain().await;
    reload(vec![]).unwrap();
}

async fn a_callers_unordered_writes_that_hang_leave_room_for_others(on: &Storage) {
    let shop = Shop::new(on, |config| config.tier(tier().order_by(Unordered)));
    for _ in 0..16 {
        shop.defer(ADA, "hang").await;
    }
    shop.switch_on();
    for started in 1..=4 {
        eventually(|| shop.bodies().len() == started).await;
        shop.rig.clock.advance(SECOND);
    }
    // Each list lets the drain take a step.
    for step in 0..80 {
        shop.list(Selection::All).await;
        shop.rig.clock.advance(SECOND * u32::from(step % 10 == 0));
    }
    assert_eq!(shop.bodies().len(), 4);
}
