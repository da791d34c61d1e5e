use super::{Condition, Fraction, Hold, List, MaxWait, Mode, Table, Text, Time};

/// Declares `[admission]` and `[pool.NAME]`, with the settings that they share.
macro_rules! pools {
    ($($(#[$meta:meta])* $field:ident: $type:ty,)*) => {
        section! {
            /// The bound on all work in flight that is in no pool, and the queue in front of it.
            Admission {
                $($(#[$meta])* $field: $type,)*
                /// Requests that take no slot, such as health checks.
                unless: List<Condition>,
                /// The peers whose `floodwall-rank` header is believed, in every pool.
                trust_rank_from: List<Text>,
            }
        }

        section! {
            /// A bound of their own on some requests, and the queue in front of it.
            Pool {
                /// The requests in the pool. The default is all that are in no earlier one.
                when: List<Condition>,
                /// The requests left out of it.
                unless: List<Condition>,
                $($(#[$meta])* $field: $type,)*
            }
        }

        impl Admission {
            /// The same settings, as those of the last pool.
            pub(crate) fn as_pool(&self) -> Pool {
                Pool {
                    when: None,
                    unless: self.unless.clone(),
                    $($field: Clone::clone(&self.$field),)*
                }
            }
        }
    };
}

pools! {
    /// Whether it acts. The default is `enforce`.
    mode: Mode,
    /// `adaptive` (the default), or a number.
    limit: Text,
    /// The least that the adaptive limit can be.
    min: u32,
    /// The most that the adaptive limit can be.
    max: u32,
    /// The mean latency to steer the adaptive limit to. By default it finds its own.
    target_latency: Time,
    /// When a request gives back its slot of a fixed limit.
    hold: Hold,
    /// How many requests may wait. The default is 1000.
    queue: u32,
    /// How long a request may wait. The default is `500ms`.
    max_wait: MaxWait,
    /// A selector whose values share the service's time within a rank.
    fair_by: List<Text>,
    /// A selector whose values get through an overload each time, so that their journeys finish.
    session: List<Text>,
    /// A text that all replicas share, so that callers cannot work out which sessions get through.
    session_secret: String,
    /// The values of `fair_by` whose share is not 1.
    weights: Table<f64>,
}

section! {
    /// A group of callers, and how much it matters under overload.
    #[cfg_attr(feature = "schema", schemars(extend("required" = ["priority"])))]
    Class {
        /// From 1 (first) to 9. A request in no class has 5.
        #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 9)))]
        priority: u8,
        /// The requests in the class. The default is all.
        when: List<Condition>,
        /// The requests left out of it.
        unless: List<Condition>,
        /// The part of the admission limit that is kept empty for it.
        reserve: Fraction,
        /// The part of the admission limit that it gets even while higher ranks wait.
        min_share: Fraction,
    }
}

section! {
    /// The parts of the container's allowance above which the admission limit is lowered.
    Pressure {
        /// Of its processor time.
        cpu: Fraction,
        /// Of its memory.
        memory: Fraction,
    }
}
