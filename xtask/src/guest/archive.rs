//! Single files out of Debian's packages, for any release and architecture. Nothing is installed, and the host's own
//! package lists stay as they are.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Arch;
use crate::setup;
use crate::shell::{Run, step, target};

const MIRROR: &str = "http://deb.debian.org";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// Lists of packages that are older than this are fetched again.
const LISTS_LAST: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub struct Archive {
    /// The release's code name.
    pub suite: &'static str,
    pub arch: Arch,
}

impl Archive {
    /// The image of the newest kernel that a metapackage stands for.
    pub fn kernel(self, metapackage: &str) -> Result<PathBuf> {
        self.cached(metapackage, |file| self.extract_of_kernel(metapackage, "./boot/vmlinuz-*", file))
    }

    /// Gives one of that kernel's modules, which may be compressed.
    pub fn module(self, metapackage: &str, name: &str) -> Result<PathBuf> {
        let pattern = format!("*/{name}.ko*");
        self.cached(&format!("{metapackage}-{name}"), |file| self.extract_of_kernel(metapackage, &pattern, file))
    }

    fn extract_of_kernel(self, metapackage: &str, pattern: &str, file: &Path) -> Result<()> {
        let depends = self.apt("apt-cache").args(["depends", metapackage]).text()?;
        let mut names = depends.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
        let package = names.find(|name| name.starts_with("linux-image-")).context("it depends on no kernel")?;
        self.extract(package, pattern, file)
    }

    pub fn busybox(self) -> Result<PathBuf> {
        self.cached("busybox-static", |file| self.extract("busybox-static", "*bin/busybox", file))
    }

    fn folder(self) -> PathBuf {
        target().join("lab/packages").join(format!("{}-{}", self.suite, self.arch.name()))
    }

    fn cached(self, name: &str, fetch: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let file = self.folder().join(name);
        if !file.exists() {
            step(&format!("fetching {name} of {} for {}", self.suite, self.arch.name()), || {
                self.update()?;
                let draft = self.folder().join("draft");
                fetch(&draft)?;
                Ok(fs::rename(draft, &file)?)
            })?;
        }
        Ok(file)
    }

    fn update(self) -> Result<()> {
        let folder = self.folder();
        let stamp = folder.join("updated");
        let age = fs::metadata(&stamp).and_then(|stamp| stamp.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age < LISTS_LAST) {
            return Ok(());
        }
        if !Path::new(KEYRING).exists() {
            setup::install(&["debian-archive-keyring"])?;
        }
        fs::create_dir_all(folder.join("lists/partial"))?;
        let suite = self.suite;
        let sources = format!(
            "deb [signed-by={KEYRING} target=Packages] {MIRROR}/debian {suite} main\n\
             deb [signed-by={KEYRING} target=Packages] {MIRROR}/debian-security {suite}-security main\n"
        );
        fs::write(folder.join("sources.list"), sources)?;
        // This is read after the host's settings, so its proxy still counts. Its hooks are for its own lists.
        let settings = format!(
            r#"Dir::Etc::SourceList "{folder}/sources.list";
            Dir::Etc::SourceParts "-";
            Dir::State::Lists "{folder}/lists";
            Dir::State::Status "/dev/null";
            Dir::Cache "{folder}";
            APT::Architecture "{arch}";
            #clear APT::Architectures;
            APT::Architectures:: "{arch}";
            #clear APT::Update;
            "#,
            folder = folder.display(),
            arch = self.arch.name()
        );
        fs::write(folder.join("apt.conf"), settings)?;
        self.apt("apt-get").args(["update", "--error-on=any"]).text()?;
        Ok(fs::write(stamp, "")?)
    }

    /// Writes the package's first file that matches `pattern` to `file`.
    fn extract(self, package: &str, pattern: &str, file: &Path) -> Result<()> {
        let download = tempfile::tempdir_in(self.folder())?;
        self.apt("apt-get").current_dir(&download).args(["download", package]).text()?;
        let script =
            r#"dpkg-deb --fsys-tarfile ./*.deb | tar --extract --to-stdout --occurrence --wildcards "$1" >"$2""#;
        Command::new("sh").current_dir(&download).args(["-ec", script, "-", pattern]).arg(file).text()?;
        Ok(())
    }

    fn apt(self, program: &str) -> Command {
        let mut apt = Command::new(program);
        apt.arg("--config-file").arg(self.folder().join("apt.conf"));
        apt
    }
}
