//! What a certificate says of its holder.

use std::net::IpAddr;

use anyhow::Result;
use x509_parser::extensions::GeneralName;

#[derive(Clone, Debug)]
pub struct Peer {
    /// In lower case: its alternative names, or else its common name.
    pub names: Vec<String>,
    /// In seconds since 1970.
    pub expires: i64,
}

impl Peer {
    /// This verifies nothing. The handshake has done that.
    pub fn of(certificate: &[u8]) -> Result<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(certificate)?;
        let others = certificate.subject_alternative_name()?;
        let mut names: Vec<String> = others.iter().flat_map(|all| &all.value.general_names).filter_map(text).collect();
        if names.is_empty() {
            let common = certificate.subject().iter_common_name();
            names.extend(common.filter_map(|name| Some(name.as_str().ok()?.to_lowercase())));
        }
        Ok(Self { names, expires: certificate.validity().not_after.timestamp() })
    }

    /// A wildcard names nobody.
    pub fn is(&self, name: &str) -> bool {
        self.names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// A connection can outlast the certificate that opened it.
    pub fn has_expired(&self) -> bool {
        hadoopwatch_proto::now_us() / 1_000_000 > self.expires
    }
}

fn text(name: &GeneralName<'_>) -> Option<String> {
    match name {
        GeneralName::DNSName(name) => Some(name.to_lowercase()),
        GeneralName::IPAddress(bytes) => {
            let address = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
            Some(address.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    }
}
