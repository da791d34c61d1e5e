//! The shop as `--serve` runs it, steered from its dashboard.

#[expect(dead_code, reason = "the admin crate's own tests use the rest")]
#[path = "../../../crates/floodwall-admin/tests/it/browser.rs"]
mod browser;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::browser::Browser;

/// The program, which ends when this is dropped.
struct Shop {
    process: Child,
    dashboard: String,
    _files: TempDir,
}

impl Shop {
    fn serve() -> Self {
        let files = tempfile::tempdir().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_shop"));
        command.arg("--serve").env("TMPDIR", files.path());
        let mut process = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut first_line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap())
            .read_line(&mut first_line)
            .unwrap();
        let dashboard = first_line
            .trim_start_matches("Dashboard:")
            .trim()
            .to_owned();
        Self {
            process,
            dashboard,
            _files: files,
        }
    }

    /// What stands in for the reviews of a product, if anything.
    async fn substitute(&self, product: u32) -> Option<String> {
        let (origin, _) = self.dashboard.split_once("/admin").unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let response = client
            .get(format!("{origin}/products/{product}/reviews"))
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), 200);
        let substitute = response.headers().get("floodwall-degraded");
        substitute.map(|kind| kind.to_str().unwrap().to_owned())
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_switch_in_chromium_changes_what_the_shop_answers() {
    let shop = Shop::serve();
    assert!(
        shop.dashboard.starts_with("http://127.0.0.1:"),
        "{}",
        shop.dashboard
    );
    let browser = Browser::open(&shop.dashboard).await;
    assert_eq!(shop.substitute(1).await, None);

    browser.click("[aria-label='Level 3']").await;
    browser
        .until("$('#notices').innerText.includes('level 3 is off')")
        .await;
    assert_eq!(shop.substitute(1).await.as_deref(), Some("cache"));
    assert_eq!(shop.substitute(2).await.as_deref(), Some("fallback"));

    browser.click("[aria-label='Clear: level 3 is off']").await;
    browser
        .until("$('#notices').innerText.includes('Nothing is set')")
        .await;
    assert_eq!(shop.substitute(2).await, None);
}
