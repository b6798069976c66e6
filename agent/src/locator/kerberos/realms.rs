//! Finds a realm's KDCs in krb5.conf.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const USUAL: &str = "/etc/krb5.conf";
/// Files that include each other end here.
const MAX_DEPTH: u32 = 8;

/// `KRB5_CONFIG` may list several files, of which some need not exist.
pub fn kdcs_of(realm: &str) -> Result<Vec<String>> {
    let files = std::env::var_os("KRB5_CONFIG").filter(|files| !files.is_empty()).unwrap_or(USUAL.into());
    let mut kdcs = Vec::new();
    for file in std::env::split_paths(&files).filter(|file| file.exists()) {
        collect(&file, realm, 0, &mut kdcs)?;
    }
    ensure!(
        !kdcs.is_empty(),
        "{} names no kdc for {}, and DNS is not asked: give --namenode-kdc",
        files.display(),
        realm.escape_debug()
    );
    Ok(kdcs)
}

/// Adds each `kdc = HOST` that stands directly within `REALM = { … }` in the section `[realms]`.
fn collect(file: &Path, realm: &str, depth: u32, kdcs: &mut Vec<String>) -> Result<()> {
    ensure!(depth < MAX_DEPTH, "{} includes itself", file.display());
    let content = fs::read(file).with_context(|| file.display().to_string())?;
    let text = String::from_utf8_lossy(&content);
    // This is the section, and then each group that is open.
    let mut place: Vec<&str> = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            place = vec![section];
        } else if line.starts_with('}') {
            place.pop();
        } else if let Some((name, value)) = line.split_once('=') {
            let name = name.trim();
            let value = value.trim();
            // The brace of a group may stand on the next line.
            if value.is_empty() || value.starts_with('{') {
                place.push(name);
            } else if name == "kdc" && place == ["realms", realm] {
                kdcs.extend(value.split_whitespace().next().map(|kdc| kdc.trim_matches('"').to_owned()));
            }
        } else {
            for included in included_by(line)? {
                collect(&included, realm, depth + 1, kdcs)?;
            }
        }
    }
    Ok(())
}

/// Of a folder, MIT reads the files that end in `.conf`, and those whose names have no dot or other odd character.
fn included_by(line: &str) -> Result<Vec<PathBuf>> {
    let folder = match line.split_once(char::is_whitespace) {
        Some(("include", file)) => return Ok(vec![file.trim().into()]),
        Some(("includedir", folder)) => folder.trim(),
        _ => return Ok(Vec::new()),
    };
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("includedir {folder}"))?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
        if (is_plain || name.ends_with(".conf") && !name.starts_with('.')) && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_realms_own_kdcs_are_taken_from_a_file_and_those_that_it_includes() {
        let folder = tempfile::tempdir().unwrap();
        let more = folder.path().join("krb5.conf.d");
        fs::create_dir(&more).unwrap();
        fs::write(more.join("site.conf"), "[realms]\nA.ORG =\n{\nkdc = first\n}\n").unwrap();
        fs::write(more.join("site.conf.rpmsave"), "[realms]\nA.ORG = {\nkdc = stale\n}\n").unwrap();
        let text = format!(
            "includedir {}/\n[logging]\n kdc = FILE:/var/log/kdc\n\n[realms]\n B.ORG = {{\n kdc = other\n }}\n \
             A.ORG = {{\n # kdc = old\n v4_instance_convert = {{\n kdc = inner\n }}\n\tkdc=second:750 \n }}\n",
            more.display()
        );
        let file = folder.path().join("krb5.conf");
        fs::write(&file, text.replace('\n', "\r\n")).unwrap();
        let mut kdcs = Vec::new();
        collect(&file, "A.ORG", 0, &mut kdcs).unwrap();
        assert_eq!(kdcs, ["first", "second:750"]);

        fs::write(&file, format!("include {}", file.display())).unwrap();
        assert!(collect(&file, "A.ORG", 0, &mut kdcs).unwrap_err().to_string().ends_with("includes itself"));
    }
}
