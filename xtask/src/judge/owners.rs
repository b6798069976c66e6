use serde::{Deserialize, Serialize};
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Job(String),
    User(String),
}
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub owner: Owner,
    pub began_us: i64,
}
