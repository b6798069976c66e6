//! The users in /etc/passwd.
//!
//! The C library is not asked, since it would load the host's modules for LDAP and the like into a static program.

pub struct Account {
    pub name: String,
    pub id: u32,
    pub home: String,
}

pub fn with_id(id: u32) -> Option<Account> {
    find(|account| account.id == id)
}

/// Gives a user's name, or the number if the file does not have that user.
pub fn user_name(id: u32) -> String {
    with_id(id).map_or_else(|| id.to_string(), |account| account.name)
}

pub fn named(name: &str) -> Option<Account> {
    find(|account| account.name == name)
}

fn find(is_wanted: impl Fn(&Account) -> bool) -> Option<Account> {
    let text = std::fs::read_to_string("/etc/passwd").ok()?;
    text.lines().filter_map(parse).find(is_wanted)
}

fn parse(line: &str) -> Option<Account> {
    let [name, _, id, _, _, home, ..] = line.split(':').collect::<Vec<_>>()[..] else { return None };
    Some(Account { name: name.to_owned(), id: id.parse().ok()?, home: home.to_owned() })
}
