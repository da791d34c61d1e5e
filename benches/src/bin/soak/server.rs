//! The server's process, from both sides. It prints its address, and then answers each line on its
//! standard input with its [`State`].

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{env, panic};

use anyhow::{Context, Result, ensure};
use axum::middleware::map_request;
use axum::serve::ListenerExt;
use floodwall::guard::GuardStats;
use floodwall::prelude::*;
use floodwall::redis::Health;
use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpListener;
use tokio::process::{Child, ChildStdout, Command};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use crate::app::{self, Planned};
use crate::upheaval::POLICY_FILE;

/// A server that takes longer to answer is stuck.
const PATIENCE: Duration = Duration::from_secs(30);

static PLANNED_PANICS: AtomicU64 = AtomicU64::new(0);
static OTHER_PANICS: AtomicU64 = AtomicU64::new(0);

/// Named counts.
#[derive(Deserialize, Serialize)]
pub(crate) struct State {
    /// Each must be 0 once the load has ended.
    pub(crate) left: Vec<(String, u64)>,
    /// Each must be above 0, or the soak has not tried what it is meant to.
    pub(crate) tried: Vec<(String, u64)>,
}

impl State {
    pub(crate) fn is_idle(&self) -> bool {
        self.left.iter().all(|&(_, count)| count == 0)
    }

    fn of(stats: &GuardStats, more_tasks: usize) -> Option<Self> {
        let (admission, store) = (stats.admission.as_ref()?, stats.store.as_ref()?);
        let (cache, journal) = (stats.degrade.cache, stats.degrade.journal?);
        let slots = (stats.limits.iter()).filter_map(|limit| limit.concurrency.as_ref());
        let slots = slots.map(|slots| slots.in_flight + slots.queued + slots.keys);
        let left = [
            (
                "in flight or queued at admission",
                (admission.in_flight + admission.queued) as u64,
            ),
            (
                "slots, waiters and keys of concurrency limits",
                slots.sum::<usize>() as u64,
            ),
            ("bytes of request bodies held", stats.body_memory_used),
            (
                "writes waiting or set aside",
                journal.waiting + journal.set_aside,
            ),
            ("bytes in the journal", journal.bytes),
            ("tasks more than at the start", more_tasks as u64),
            (
                "stores that are not up",
                u64::from(store.health != Health::Up),
            ),
            (
                "panics that were not planned",
                OTHER_PANICS.load(Ordering::Relaxed),
            ),
        ];
        let breakers = || stats.breakers.iter();
        let tried = [
            ("admitted", admission.admitted),
            ("refused by admission", admission.refused),
            ("handler panics", PLANNED_PANICS.load(Ordering::Relaxed)),
            ("reloads", stats.reloads),
            ("reloads refused", stats.failed_reloads),
            (
                "live keys evicted",
                stats.limits.iter().map(|limit| limit.rate.evicted).sum(),
            ),
            (
                "circuits evicted",
                breakers().map(|breaker| breaker.evicted).sum(),
            ),
            (
                "circuits opened",
                breakers().map(|breaker| breaker.opened).sum(),
            ),
            (
                "copies recorded, beyond those held",
                cache.recorded - cache.entries,
            ),
            ("copies served", cache.hits),
            ("writes refused by a full journal", journal.refused),
            (
                "calls that Redis answered",
                store.calls.saturating_sub(store.errors + store.timeouts),
            ),
            ("decisions without Redis", store.fallbacks),
        ];
        let owned = |(name, count): (&str, u64)| (name.to_owned(), count);
        Some(Self {
            left: left.map(owned).into(),
            tried: tried.map(owned).into(),
        })
    }
}

pub(crate) async fn serve(folder: &Path) -> Result<()> {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if panic.payload().is::<Planned>() {
            PLANNED_PANICS.fetch_add(1, Ordering::Relaxed);
        } else {
            OTHER_PANICS.fetch_add(1, Ordering::Relaxed);
            report(panic);
        }
    }));
    let guard = Guard::builder()
        .watch_interval(Duration::from_millis(200))
        .load_file(folder.join(POLICY_FILE))?;
    let app = app::routes(folder)?.layer(guard.for_server());
    tokio::spawn(guard.watch());
    tokio::spawn(guard.run_deferred(app.clone()));

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    let app = app.layer(map_request(app::authenticate));
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());

    // The store's connection is among the tasks of an idle server.
    while (guard.stats().store).is_some_and(|store| store.health != Health::Up) {
        sleep(Duration::from_millis(50)).await;
    }
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let at_start = tasks();
    println!("{address}");
    let mut questions = BufReader::new(tokio::io::stdin()).lines();
    while questions.next_line().await?.is_some() {
        let state = State::of(&guard.stats(), tasks().saturating_sub(at_start));
        let state = state.context("the policy lacks a section")?;
        println!("{}", serde_json::to_string(&state)?);
    }
    Ok(())
}

/// The process that runs [`serve`].
pub(crate) struct Server {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
    address: SocketAddr,
    system: System,
}

impl Server {
    pub(crate) async fn start(folder: &Path) -> Result<Self> {
        let mut process = Command::new(env::current_exe()?)
            .arg("--serve")
            .arg(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut answers = BufReader::new(process.stdout.take().expect("piped")).lines();
        Ok(Self {
            address: next(&mut answers).await?.parse()?,
            process,
            answers,
            system: System::new()?,
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn resident_bytes(&mut self) -> Result<u64> {
        ensure!(self.process.try_wait()?.is_none(), "the server has died");
        let id = Pid::from_u32(self.process.id().expect("it is running"));
        let memory = ProcessRefreshKind::nothing().with_memory();
        (self.system).refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, memory);
        Ok(self
            .system
            .process(id)
            .context("the server's memory cannot be read")?
            .memory())
    }

    pub(crate) async fn state(&mut self) -> Result<State> {
        let questions = self.process.stdin.as_mut().expect("piped");
        questions.write_all(b"\n").await?;
        Ok(serde_json::from_str(&next(&mut self.answers).await?)?)
    }

    pub(crate) async fn stop(mut self) -> Result<()> {
        // Waiting closes its standard input, which ends it.
        let status = timeout(PATIENCE, self.process.wait()).await;
        let status = status.context("the server does not stop")??;
        ensure!(status.success(), "the server ended with {status}");
        Ok(())
    }
}

async fn next(answers: &mut Lines<BufReader<ChildStdout>>) -> Result<String> {
    let answer = timeout(PATIENCE, answers.next_line()).await;
    (answer.context("the server is stuck")??).context("the server has died")
}
