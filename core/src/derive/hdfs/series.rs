//! Names the series that writers and readers learn from. Most work recurs, under names that differ only in their numbers.

use crate::history::Topic;
use crate::ids::FilePath;
use crate::job::Job;

/// These are the files with one ending, wherever they lie.
pub fn of_family(family: &str) -> Topic {
    Topic::series(&["files", family])
}

/// These are the files with one ending in folders of one name.
pub fn of_folder(path: &FilePath, family: &str) -> Topic {
    Topic::series(&["folder", &folder_words(path), family])
}

/// These are the tasks that play one `part` in the jobs that one user runs under one name.
pub fn of_job(job: &Job, part: &[&str]) -> Option<Topic> {
    let name = job.about.name.as_ref()?.replace(char::is_numeric, "");
    let user = job.about.user.as_deref().unwrap_or_default();
    Some(Topic::series(&[&["job", user, &name], part].concat()))
}

/// Gives the words of a file's folder that have no digit, and so leaves out dates, attempts and random names.
pub fn folder_words(path: &FilePath) -> String {
    let folder = path.as_str().rsplit_once('/').map_or("", |(folder, _)| folder);
    let words = folder.split(|letter: char| !letter.is_alphanumeric());
    let lasting: Vec<&str> = words.filter(|word| !word.is_empty() && !word.contains(char::is_numeric)).collect();
    lasting.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_keeps_its_words_from_one_run_to_the_next() {
        let words = |path| folder_words(&FilePath::new(path));
        let first = words("/sales/2026-01-05/.spark-staging-7f3a/_temporary/attempt_1_m_2/region=north/part-0.orc");
        let second = words("/sales/2026-01-06/.spark-staging-c09e/_temporary/attempt_3_m_4/region=north/part-1.orc");
        assert_eq!(first, "sales spark staging temporary attempt m region north");
        assert_eq!(first, second);
    }
}
