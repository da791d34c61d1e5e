//! The commands that talk to a running service's admin router.

pub(crate) mod control;
pub(crate) mod status;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use floodwall_admin::Control;
use reqwest::{Client, RequestBuilder, StatusCode, Url, redirect};
use serde_json::Value;

use crate::text::printable;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Where the service is.
#[derive(Args)]
pub(crate) struct Service {
    /// Where the admin router is mounted, or the dashboard's address
    #[arg(long, env = "FLOODWALL_URL", hide_env_values = true)]
    url: String,
    /// Its token. Prefer the variable: others on this machine can read a command's arguments
    #[arg(long, env = "FLOODWALL_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

impl Service {
    fn get(&self, route: &str) -> Result<Value> {
        self.call(route, |client, url| client.get(url))
    }

    fn apply(&self, control: &Control) -> Result<String> {
        let answer = self.call("control", |client, url| client.post(url).json(control))?;
        let done = answer["done"].as_str();
        Ok(printable(done.context(
            "the answer is not that of floodwall's admin router",
        )?))
    }

    fn call(
        &self,
        route: &str,
        request: impl FnOnce(&Client, Url) -> RequestBuilder,
    ) -> Result<Value> {
        let (url, token) = self.locate(route)?;
        let client = Client::builder()
            .no_proxy()
            .timeout(TIMEOUT)
            .redirect(redirect::Policy::none());
        let mut request = request(&client.build()?, url.clone());
        if let Some(token) = token {
            request = request.bearer_auth(token.trim_start_matches('\u{feff}').trim());
        }
        let place = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let answer = runtime.block_on(async {
            let response = request.send().await?;
            reqwest::Result::Ok((response.status(), response.bytes().await?))
        });
        let (status, body) = answer
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("no answer from {place}"))?;

        let body = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        match body["detail"].as_str() {
            _ if status.is_success() && !body.is_null() => Ok(body),
            _ if status == StatusCode::UNAUTHORIZED => {
                bail!("the token is missing or wrong; set FLOODWALL_TOKEN")
            }
            Some(detail) => bail!("{}", printable(detail)),
            None => bail!(
                "{place} answers {status}, and not as floodwall does; is the admin router mounted there?"
            ),
        }
    }

    /// The address of an API route, and the token, which the dashboard's address can hold.
    fn locate(&self, route: &str) -> Result<(Url, Option<String>)> {
        let written = self.url.trim();
        let scheme = if written.contains("://") {
            ""
        } else {
            "http://"
        };
        let mut url = Url::parse(&format!("{scheme}{written}"))
            .map_err(|error| anyhow!("--url is not an address: {error}"))?;
        ensure!(
            url.scheme() == "http",
            "--url must be plain http://; reach the service's own port, or use a tunnel"
        );
        let in_address = url
            .fragment()
            .and_then(|fragment| fragment.strip_prefix("token="));
        let in_address = in_address.map(|token| {
            percent_encoding::percent_decode_str(token)
                .decode_utf8_lossy()
                .into_owned()
        });
        let path = url.path().trim_end_matches('/');
        let mount = path.strip_suffix("/dashboard").unwrap_or(path);
        url.set_path(&format!("{mount}/api/{route}"));
        url.set_fragment(None);
        Ok((url, in_address.or_else(|| self.token.clone())))
    }
}

/// Leaves out the token, and the address that can hold it.
impl std::fmt::Debug for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Service").finish_non_exhaustive()
    }
}
