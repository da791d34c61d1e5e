//! The manual's pages, so that their Rust snippets run as doctests.

macro_rules! pages {
    ($($module:ident: $file:literal,)*) => {
        /// The pages whose snippets are tested, relative to the workspace.
        pub const PAGES: &[&str] = &[$($file),*];

        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../", $file))]
            mod $module {}
        )*
    };
}

pages! {
    readme: "README.md",
    package: "crates/floodwall/README.md",
    admin: "docs/admin.md",
    admission: "docs/admission.md",
    rollout: "docs/rollout.md",
    architecture: "docs/architecture.md",
    breaker: "docs/breaker.md",
    client_ip: "docs/client-ip.md",
    clients: "docs/clients.md",
    command: "docs/command.md",
    concurrency: "docs/concurrency.md",
    contributing: "docs/contributing.md",
    deferred_writes: "docs/deferred-writes.md",
    degradation: "docs/degradation.md",
    journeys: "docs/journeys.md",
    keys: "docs/keys.md",
    layer_order: "docs/layer-order.md",
    limits: "docs/limits.md",
    metrics: "docs/metrics.md",
    performance: "docs/performance.md",
    policy: "docs/policy.md",
    rate_limits: "docs/rate-limits.md",
    recipes: "docs/recipes.md",
    redis: "docs/redis.md",
    reload: "docs/reload.md",
}
