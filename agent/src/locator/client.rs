//! HTTP and HTTPS to a NameNode, as a named user or with Kerberos.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustls::CertificateError;
use ureq::http::Uri;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};

use super::kerberos::Kerberos;

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 64 << 20;
/// A refusal stands for this long, so that a job of many files is no burst of failed logins.
const REFUSAL_STANDS: Duration = Duration::from_secs(5);

/// This error is about our credentials or the NameNode's certificate, so it holds for every file. It says what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Refusal(String);

/// How we trust a NameNode, and how it trusts us.
#[derive(Clone, Default)]
pub(crate) struct Security {
    /// This PEM file has the authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    pub kerberos: Option<Kerberos>,
}

#[derive(Clone)]
pub(super) struct Client {
    http: ureq::Agent,
    security: Security,
    refusals: BTreeMap<String, (Instant, Refusal)>,
}

impl Client {
    pub fn new<'a>(urls: impl IntoIterator<Item = &'a str>, security: Security) -> Result<Self> {
        let mut is_any_https = false;
        for url in urls {
            let scheme = url.parse::<Uri>().ok().and_then(|uri| uri.scheme_str().map(str::to_owned));
            ensure!(
                matches!(scheme.as_deref(), Some("http" | "https")),
                "--namenode {url}: expected a URL like http://localhost:9870 or https://nn1.example.com:9871",
                url = shown(url)
            );
            is_any_https |= scheme.as_deref() == Some("https");
        }
        let roots = match &security.ca {
            Some(file) => roots_in(file).with_context(|| format!("--namenode-ca {}", file.display()))?,
            None if is_any_https => roots_of_system(),
            None => Vec::new(),
        };
        #[expect(deprecated, reason = "the controller's link uses ring too, and the other provider would be a second")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(provider);

        // At the level below, ureq logs the bytes of each request and answer, which hold tickets and block tokens.
        log::set_max_level(log::max_level().min(log::LevelFilter::Debug));
        let config = ureq::Agent::config_builder().timeout_global(Some(PATIENCE)).proxy(None).max_redirects(0);
        let http = config.http_status_as_error(false).tls_config(tls.build()).build().into();
        Ok(Self { http, security, refusals: BTreeMap::new() })
    }

    pub fn has_kerberos(&self) -> bool {
        self.security.kerberos.is_some()
    }

    /// Gives the status and the body of the page `rest` at the NameNode `url`. The error may be a [`Refusal`].
    pub fn get(&mut self, url: &str, rest: &str) -> Result<(u16, String)> {
        if let Some((time, refusal)) = self.refusals.get(url)
            && time.elapsed() < REFUSAL_STANDS
        {
            return Err(refusal.clone().into());
        }
        let answer = self.exchange(url, rest);
        if let Some(refusal) = answer.as_ref().err().and_then(|error| error.downcast_ref::<Refusal>()) {
            self.refusals.insert(url.to_owned(), (Instant::now(), refusal.clone()));
        }
        answer
    }

    fn exchange(&mut self, url: &str, rest: &str) -> Result<(u16, String)> {
        let uri: Uri = format!("{}{rest}", url.trim_end_matches('/')).parse()?;
        let host = uri.host().unwrap_or_default().trim_end_matches('.').to_lowercase();
        let mut request = self.http.get(uri);
        if let Some(kerberos) = &mut self.security.kerberos {
            // The token goes with the first request, which saves the round trip for a 401.
            let header = kerberos.authorization(&host).map_err(|error| Refusal(format!("{error:#}")))?;
            request = request.header("Authorization", header);
        }
        let mut response = request.call().map_err(|error| self.explain(error))?;
        let status = response.status().as_u16();
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_string()?;
        if (300..400).contains(&status) {
            return Err(Refusal("it redirects, which is not followed: give --namenode its own URL".to_owned()).into());
        }
        if !is_login_refused(status, &body) {
            return Ok((status, body));
        }
        let cause = match &mut self.security.kerberos {
            Some(kerberos) => {
                // The NameNode's key may have changed since the ticket was made.
                kerberos.forget(&host);
                format!(
                    "it refuses our Kerberos ticket with status {status}, and its log says why: check the clocks, its \
                     keytab for HTTP/{host}, and that hadoop.security.auth_to_local has a rule for our principal"
                )
            }
            None => format!(
                "it wants a login (status {status}): give --namenode-keytab or --namenode-ticket-cache, or use \
                 --namespace-dir"
            ),
        };
        Err(Refusal(cause).into())
    }

    /// A failure of TLS becomes a refusal, since it will not pass by itself.
    fn explain(&self, error: ureq::Error) -> anyhow::Error {
        let of_tls = match &error {
            ureq::Error::Rustls(of_tls) => Some(of_tls),
            ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
            _ => None,
        };
        let Some(of_tls) = of_tls else { return error.into() };
        let remedy = match of_tls {
            rustls::Error::InvalidCertificate(fault) => match fault {
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                    "give --namenode one of the certificate's subject alternative names"
                }
                CertificateError::Expired
                | CertificateError::ExpiredContext { .. }
                | CertificateError::NotValidYet
                | CertificateError::NotValidYetContext { .. } => "renew the certificate, or set this host's clock",
                _ if self.security.ca.is_some() => "--namenode-ca must hold the authority that issued its certificate",
                _ => "give --namenode-ca the authority that issued its certificate, as a PEM file",
            },
            rustls::Error::InvalidMessage(_) => "that port may speak plain HTTP; see dfs.namenode.https-address",
            _ => "it must offer TLS 1.2 or 1.3 with ECDHE, and ask for no client certificate",
        };
        Refusal(format!("TLS failed ({of_tls}): {remedy}")).into()
    }
}

/// Gives a URL without the user and the password that a proxy in front of the NameNode may ask for.
pub(super) fn shown(url: &str) -> String {
    let Some((before, server)) = url.rsplit_once('@') else { return url.to_owned() };
    before.split_once("//").map_or(server.to_owned(), |(scheme, _)| format!("{scheme}//{server}"))
}

/// Hadoop's `AuthenticationFilter` answers 401 to a request with no login, and 403 with a page of HTML to one whose
/// login fails. What WebHDFS itself refuses is a `RemoteException` in JSON, of which only a `SecurityException` is
/// about the login (`ExceptionHandler`, Hadoop 3.5).
fn is_login_refused(status: u16, body: &str) -> bool {
    status == 401 || status == 403 && (!body.contains("RemoteException") || body.contains("\"SecurityException\""))
}

fn roots_in(file: &Path) -> Result<Vec<Certificate<'static>>> {
    let mut roots = Vec::new();
    for item in ureq::tls::parse_pem(&std::fs::read(file)?) {
        if let PemItem::Certificate(root) = item? {
            roots.push(root);
        }
    }
    ensure!(
        !roots.is_empty(),
        "it holds no certificate in PEM; `keytool -list -rfc` prints those of a Java truststore"
    );
    Ok(roots)
}

/// A system with no roots trusts nobody, and the first request then says what to do.
fn roots_of_system() -> Vec<Certificate<'static>> {
    rustls_native_certs::load_native_certs().certs.iter().map(|root| Certificate::from_der(root).to_owned()).collect()
}
