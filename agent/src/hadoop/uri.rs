//! The names of files in HDFS, as Hadoop's `Path` prints them. It escapes nothing, so a URL parser would misread them.

#[derive(Debug, PartialEq, Eq)]
pub struct FileUri {
    /// The scheme and the authority, like `hdfs://sales`. A name without one means the reader's default.
    pub file_system: Option<String>,
    pub path: String,
}

impl FileUri {
    /// Gives `None` for a file that is not in HDFS.
    pub fn parse(uri: &str) -> Option<Self> {
        if uri.starts_with('/') {
            return Some(Self { file_system: None, path: uri.to_owned() });
        }
        let (scheme, rest) = uri.split_once(':').filter(|(scheme, _)| ["hdfs", "viewfs"].contains(scheme))?;
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        // A mount table can go without a name.
        let is_default = authority.is_empty() && scheme == "hdfs";
        let file_system = (!is_default).then(|| format!("{scheme}://{authority}"));
        Some(Self { file_system, path: if path.is_empty() { "/" } else { path }.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_split_into_its_file_system_and_its_path() {
        for (uri, file_system, path) in [
            ("hdfs://north/a b/c:d#e", Some("hdfs://north"), "/a b/c:d#e"),
            ("hdfs://m1.example.com:8020", Some("hdfs://m1.example.com:8020"), "/"),
            ("viewfs:/a", Some("viewfs://"), "/a"),
            ("hdfs:///a", None, "/a"),
            ("/a", None, "/a"),
        ] {
            let expected = FileUri { file_system: file_system.map(str::to_owned), path: path.to_owned() };
            assert_eq!(FileUri::parse(uri), Some(expected));
        }
        assert_eq!(FileUri::parse("s3a://north/a"), None);
    }
}
