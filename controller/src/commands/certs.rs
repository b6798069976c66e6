//! `certs`: certificates for a site that has no authority of its own.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use hadoopwatch_tls::Authority;

#[derive(Debug, clap::Args)]
pub struct Certs {
    /// Where ca.pem and ca.key are, or are to be made, and where the new files go
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// How long the certificates last
    #[arg(long, default_value_t = 365)]
    days: u32,
    /// A host or an operator. One certificate can have several names and addresses, joined by commas
    #[arg(required = true, value_name = "NAME")]
    holders: Vec<String>,
}

impl Certs {
    pub fn run(self) -> Result<()> {
        let authority = Authority::open(&self.dir)?;
        for names in &self.holders {
            let [cert, key] = authority.issue(&names.split(',').collect::<Vec<_>>(), self.days)?;
            writeln!(io::stdout(), "{} {}", cert.display(), key.display())?;
        }
        Ok(())
    }
}
