//! Reads and changes the fleet's overrides.
//!
//! The highest revision wins. A node that knows a later one than the store puts it back, so the
//! overrides outlast a restart of the store, an eviction, and a failover to a replica that lagged.
//! If the store has begun a new list meanwhile, the node puts the lost one under it.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{Setup, StoreState};
use crate::address;
use crate::client::Failure;
use crate::overrides::{Follower, Reach, Revision};
use crate::script::{BEAT, OVERRIDES, ScriptCall};

/// How long a new node waits for the overrides before it goes on without them.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a change waits to hear that every node has applied it, and how often it asks.
const APPLY_TIMEOUT: Duration = Duration::from_millis(2500);
const APPLY_POLL: Duration = Duration::from_millis(50);
/// How often a change is tried while others get in before it.
const ATTEMPTS: usize = 32;

/// A store's part in keeping the fleet's overrides. Two are equal if they are the same store's.
#[derive(Clone)]
pub struct FleetOverrides(pub(crate) Arc<StoreState>);

/// What a node says when it asks after the fleet.
#[derive(Default)]
pub(super) struct Beat {
    /// How long it counts from now on. With `None` that stays as it is.
    pub(super) life: Option<Duration>,
    /// Whether idle nodes are to look as well.
    pub(super) announces: bool,
    /// The revision for which to count the nodes that have applied it, or 0.
    pub(super) awaited: u64,
    /// Whether it is to fail if the store takes no writes.
    pub(super) probes: bool,
}

/// What it hears.
pub(super) struct Heard {
    pub(super) reach: Reach,
    /// Whether the store did not know this node.
    pub(super) was_unknown: bool,
    now: Duration,
    /// The number of the store's revision, unless that has a newer format.
    stored: Option<u64>,
}

impl FleetOverrides {
    /// Tells `follower` of the overrides, at once if they are known, and of each change. With no
    /// runtime at hand, it gives the store a thread on which to follow them.
    pub fn follow(&self, follower: Weak<dyn Follower>) {
        self.0.overrides.add_follower(follower);
        self.0.start_heartbeat_anywhere();
    }

    /// Blocks until the overrides have been read, for two seconds at most.
    pub fn read_at_start(&self) {
        let setup = self.0.setup.load_full();
        let read = async |setup: &Setup| {
            let read = async {
                // A cluster's other seeds may have to say where the overrides are.
                if self.0.beat(setup, Beat::default()).await.is_err()
                    && setup.config.location.cluster
                {
                    setup.client.refresh().await.ok()?;
                    self.0.beat(setup, Beat::default()).await.ok()?;
                }
                Some(())
            };
            timeout(FIRST_READ_TIMEOUT, read).await
        };
        if self.0.overrides.known(setup.epoch).is_none()
            && !matches!(setup.block_on(read), Some(Ok(_)))
        {
            self.0.overrides.note_failure();
        }
    }

    /// Reads the overrides now.
    ///
    /// # Errors
    ///
    /// In words for people, if the store does not answer or takes no writes.
    pub async fn refresh(&self) -> Result<(), String> {
        self.read(&self.0.setup.load_full()).await.map(drop)
    }

    /// Replaces the overrides with what `change` makes of them and the store's time, and waits a
    /// while for the nodes to apply that.
    ///
    /// # Errors
    ///
    /// In words for people, if `change` fails or the store does not take it.
    pub async fn change(
        &self,
        change: impl Fn(&str, Duration) -> Result<String, String>,
    ) -> Result<Reach, String> {
        let (store, setup) = (&self.0, self.0.setup.load_full());
        for _ in 0..ATTEMPTS {
            let (heard, known) = self.read(&setup).await?;
            let number = (heard.now.as_micros() as u64).max(known.number + 1);
            let text = change(&known.text, heard.now)?;
            let origin = if known.number == 0 {
                number
            } else {
                known.origin
            };
            let written = store
                .write_overrides(&setup, known.number, number, origin, &text)
                .await;
            if written.map_err(|failure| failure.to_string())? {
                return Ok(self.reach(&setup, number, heard.reach.nodes).await);
            }
        }
        Err("other changes keep getting in first".into())
    }

    async fn read(&self, setup: &Setup) -> Result<(Heard, Revision), String> {
        self.0.start_heartbeat();
        let heard = self
            .0
            .beat(
                setup,
                Beat {
                    probes: true,
                    ..Beat::default()
                },
            )
            .await;
        let heard = heard.map_err(|failure| match failure {
            Failure::Skipped => "it has not been answering".to_owned(),
            failure => failure.to_string(),
        })?;
        heard
            .stored
            .ok_or("its overrides have a format that is newer than this node")?;
        let known = self.0.overrides.known(setup.epoch);
        Ok((
            heard,
            known.ok_or("it has just come back empty; try again in a few seconds")?,
        ))
    }

    async fn reach(&self, setup: &Setup, awaited: u64, nodes: u32) -> Reach {
        let mut reach = Reach { applied: 0, nodes };
        let all_have_applied = async {
            while reach.applied < reach.nodes {
                if let Ok(heard) = self
                    .0
                    .beat(
                        setup,
                        Beat {
                            awaited,
                            ..Beat::default()
                        },
                    )
                    .await
                {
                    reach = heard.reach;
                }
                if reach.applied < reach.nodes {
                    sleep(APPLY_POLL).await;
                }
            }
        };
        let _ = timeout(APPLY_TIMEOUT, all_have_applied).await;
        reach
    }
}

impl StoreState {
    /// Asks after the nodes and the overrides, and takes over any later revision of those.
    pub(super) async fn beat(&self, setup: &Setup, beat: Beat) -> Result<Heard, Failure> {
        let (config, overrides) = (&setup.config, &self.overrides);
        let (known, applied) = (
            overrides.known_number(setup.epoch),
            overrides.unreported.load(Relaxed),
        );
        let reported = if self.heartbeat.has_left.load(Relaxed) {
            0
        } else {
            applied
        };
        let call = beat.call(setup, self.heartbeat.id(config), known, reported);
        let (clock, nodes, was_unknown, has_applied, stored, text): (
            u64,
            u32,
            bool,
            u32,
            i64,
            String,
        ) = setup.run(&call).await.inspect_err(|failure| {
            self.record.failed(failure);
            overrides.note_failure();
        })?;
        let _ = overrides
            .unreported
            .compare_exchange(applied, 0, Relaxed, Relaxed);

        let (now, stored) = (Duration::from_micros(clock), u64::try_from(stored).ok());
        overrides.set_newer(stored.is_none());
        if let Some(number) = stored {
            // The text of a revision starts with its origin.
            let (origin, text) = text.split_once(' ').unwrap_or_default();
            let revision = Revision {
                epoch: setup.epoch,
                number,
                origin: origin.parse().unwrap_or(0),
                prefix: config.prefix.clone(),
                text: text.to_owned(),
                read: (now, Instant::now()),
            };
            self.reconcile(setup, revision, known).await?;
        }
        let nodes = nodes.max(1);
        let reach = Reach {
            applied: has_applied.min(nodes),
            nodes,
        };
        Ok(Heard {
            reach,
            was_unknown,
            now,
            stored,
        })
    }

    /// Takes over the `stored` revision, or gives the store what it has lost. The store has left out
    /// the text unless it is later than `asked_with`.
    async fn reconcile(
        &self,
        setup: &Setup,
        stored: Revision,
        asked_with: u64,
    ) -> Result<(), Failure> {
        let overrides = &self.overrides;
        let known = overrides.known_of(&stored.prefix);
        // A reload to another server takes the overrides along only if that has none.
        let known = known.filter(|known| known.epoch == stored.epoch || stored.number == 0);
        let restored = match known {
            Some(known) if stored.number < known.number => Some(known),
            Some(known) if stored.origin > known.number => {
                let merge = |follower: &dyn Follower| {
                    follower.merge(&known.text, &stored.text, stored.read.0)
                };
                let (number, merged) = (stored.number + 1, overrides.ask(merge));
                merged.map(|text| Revision {
                    number,
                    text,
                    ..known
                })
            }
            None if stored.number == 0 && overrides.may_be_restored() => return Ok(()),
            _ => None,
        };
        let Some(Revision {
            number,
            origin,
            text,
            ..
        }) = restored
        else {
            if stored.number == 0 || stored.number > asked_with {
                overrides.learn(stored);
            }
            return Ok(());
        };
        if self
            .write_overrides(setup, stored.number, number, origin, &text)
            .await?
        {
            tracing::warn!("the store had lost the fleet's overrides, and has them back");
            overrides.learn(Revision {
                number,
                origin,
                text,
                ..stored
            });
        }
        Ok(())
    }

    /// Gives whether the store still had the revision `expected`, and so has the new one.
    async fn write_overrides(
        &self,
        setup: &Setup,
        expected: u64,
        number: u64,
        origin: u64,
        text: &str,
    ) -> Result<bool, Failure> {
        let call = OVERRIDES.on([address::of_overrides(&setup.config)]);
        let call = call
            .arg(expected)
            .arg(number)
            .arg(format_args!("{origin} {text}"))
            .arg(address::of_changes(&setup.config));
        let (_clock, is_written): (u64, bool) = setup.run(&call).await?;
        Ok(is_written)
    }
}

impl Beat {
    pub(super) fn call(&self, setup: &Setup, node: Uuid, known: u64, applied: u64) -> ScriptCall {
        let config = &setup.config;
        let keys = [
            address::of_nodes,
            address::of_overrides,
            address::of_applied,
        ];
        let life = self.life.map(|life| life.as_millis().to_string());
        let channel = self.announces.then(|| address::of_changes(config));
        (BEAT.on(keys.map(|key| key(config))).arg(node))
            .arg(life.unwrap_or_default())
            .arg(channel.unwrap_or_default())
            .arg(known)
            .arg(applied)
            .arg(self.awaited)
            .arg(u8::from(self.probes))
    }
}

impl PartialEq for FleetOverrides {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for FleetOverrides {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FleetOverrides").finish_non_exhaustive()
    }
}
