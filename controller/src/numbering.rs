//! Gives names small numbers, in the order in which they are first met.

use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Numbering {
    pub names: Vec<String>,
    numbers: FxHashMap<String, u32>,
}

impl Numbering {
    pub fn of(&mut self, name: &str) -> u32 {
        self.numbers.get(name).copied().unwrap_or_else(|| {
            let number = self.names.len() as u32;
            self.names.push(name.to_owned());
            self.numbers.insert(name.to_owned(), number);
            number
        })
    }
}
