//! A small certificate authority in a folder, for sites that have none.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};
use tokio_rustls::rustls::pki_types::ServerName;

const NAME: &str = "ca";
const LIFE_DAYS: u32 = 3650;
/// For hosts whose clocks are behind.
const BACKDATING: Duration = Duration::DAY;

pub struct Authority {
    folder: PathBuf,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// The one in `folder`, which is made if neither of its files is there.
    pub fn open(folder: &Path) -> Result<Self> {
        let [cert, key] = paths(folder, NAME);
        if !cert.exists() && !key.exists() {
            fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
            let (mut about, secret) = (describe(Vec::new(), "HadoopWatch authority", LIFE_DAYS)?, KeyPair::generate()?);
            about.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            about.key_usages = vec![KeyUsagePurpose::KeyCertSign];
            save(folder, NAME, &about.self_signed(&secret)?, &secret)?;
        }
        let read = |path: &Path| fs::read_to_string(path).with_context(|| path.display().to_string());
        let secret = KeyPair::from_pem(&read(&key)?).with_context(|| key.display().to_string())?;
        let issuer = Issuer::from_ca_cert_pem(&read(&cert)?, secret).with_context(|| cert.display().to_string())?;
        Ok(Self { folder: folder.to_owned(), issuer })
    }

    /// Writes a certificate and its key, named after the first of `names`, and gives their paths.
    pub fn issue(&self, names: &[&str], days: u32) -> Result<[PathBuf; 2]> {
        let first = names.first().context("no name")?.to_lowercase();
        ensure!(first != NAME, "{NAME} is the name of the authority's own files");
        ensure!((1..=LIFE_DAYS).contains(&days), "--days {days}: expected 1 to {LIFE_DAYS}");
        for name in names {
            ServerName::try_from(*name).ok().with_context(|| format!("{name:?} is no host name or address"))?;
        }
        let mut about = describe(names.iter().map(|name| name.to_lowercase()).collect(), &first, days)?;
        about.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        about.use_authority_key_identifier_extension = true;
        let secret = KeyPair::generate()?;
        save(&self.folder, &first, &about.signed_by(&secret, &self.issuer)?, &secret)?;
        Ok(paths(&self.folder, &first))
    }
}

fn describe(names: Vec<String>, common_name: &str, days: u32) -> Result<CertificateParams> {
    let (mut about, now) = (CertificateParams::new(names)?, OffsetDateTime::now_utc());
    about.distinguished_name.push(DnType::CommonName, common_name);
    (about.not_before, about.not_after) = (now - BACKDATING, now + Duration::days(days.into()));
    Ok(about)
}

fn paths(folder: &Path, name: &str) -> [PathBuf; 2] {
    ["pem", "key"].map(|ending| folder.join(format!("{name}.{ending}")))
}

/// Each file is replaced in one step, since a daemon may be reading it.
fn save(folder: &Path, name: &str, certificate: &rcgen::Certificate, secret: &KeyPair) -> Result<()> {
    let [cert, key] = paths(folder, name);
    for (path, text, mode) in [(key, secret.serialize_pem(), 0o600), (cert, certificate.pem(), 0o644)] {
        let write = || {
            let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
            draft.write_all(text.as_bytes())?;
            anyhow::Ok(draft.persist(&path)?)
        };
        write().with_context(|| path.display().to_string())?;
    }
    Ok(())
}
