//! Lists files at rest.

use std::io;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use crate::frameworks::is_barren;

/// Everything below a folder that may be worth reading, in a fixed order. Symlinks are not followed.
pub fn walk(folder: &Path, depth: usize) -> impl Iterator<Item = walkdir::Result<DirEntry>> + use<> {
    let gone = |error: &walkdir::Error| error.io_error().is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound);
    let entries = WalkDir::new(folder).follow_root_links(false).max_depth(depth).sort_by_file_name().into_iter();
    entries.filter_entry(|entry| !is_barren(entry.path())).filter(move |entry| !entry.as_ref().is_err_and(gone))
}
