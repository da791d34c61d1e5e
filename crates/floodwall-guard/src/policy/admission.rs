use super::{Condition, Fraction, Hold, List, MaxWait, Text, Time};

section! {
    /// The bound on all work in flight, and the queue in front of it.
    Admission {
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
        /// Requests that take no slot, such as long polls.
        unless: List<Condition>,
        /// How many requests may wait. The default is 1000.
        queue: u32,
        /// How long a request may wait. The default is `500ms`.
        max_wait: MaxWait,
        /// A selector whose values take turns within a rank.
        fair_by: List<Text>,
        /// The peers whose `floodwall-rank` header is believed.
        trust_rank_from: List<Text>,
    }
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
