//! Prints rows. Names come from users' jobs, so no format lets them act as anything but text.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

impl Format {
    /// `blank` supplies the columns' names even when there are no rows.
    pub fn write<T: Serialize>(self, blank: &T, rows: &[T], mut out: impl Write) -> io::Result<()> {
        let header: Vec<String> = fields(blank)?.into_iter().map(|(name, _)| name).collect();
        match self {
            Self::Json => rows.iter().try_for_each(|row| writeln!(out, "{}", serde_json::to_string(row)?))?,
            Self::Csv => {
                let mut csv = csv::Writer::from_writer(Vec::new());
                csv.write_record(&header)?;
                rows.iter().try_for_each(|row| csv.write_record(fields(row)?.values().map(csv_cell)))?;
                out.write_all(&csv.into_inner().map_err(|error| error.into_error())?)?;
            }
            Self::Table => {
                let mut table = Table::new();
                table.load_preset(presets::NOTHING).set_header(header.iter().map(|name| name.to_uppercase()));
                for row in rows {
                    let row = fields(row)?;
                    table.add_row(row.values().map(table_cell));
                    for (column, _) in table.column_iter_mut().zip(row.values()).filter(|(_, value)| value.is_number())
                    {
                        column.set_cell_alignment(CellAlignment::Right);
                    }
                }
                for column in table.column_iter_mut() {
                    column.set_padding((0, 2));
                }
                writeln!(out, "{}", table.trim_fmt())?;
            }
        }
        out.flush()
    }
}

fn fields(row: &impl Serialize) -> io::Result<Map<String, Value>> {
    Ok(serde_json::from_value(serde_json::to_value(row)?)?)
}

fn table_cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => without_controls(text),
        Value::Number(number) if number.is_f64() => format!("{:.4}", number.as_f64().unwrap_or_default()),
        other => other.to_string(),
    }
}

fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run it as a formula.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", without_controls(text))
        }
        Value::String(text) => without_controls(text),
        other => other.to_string(),
    }
}

fn without_controls(text: &str) -> String {
    text.chars()
        .map(|letter| if letter.is_control() { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn printed(format: Format, rows: &[Value]) -> String {
        let mut out = Vec::new();
        format.write(&json!({"name": "", "lead": 0}), rows, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_hostile_name_stays_text() {
        let rows = [json!({"name": "=1,\u{1b}[2J", "lead": -4}), json!({"name": "b", "lead": null})];
        assert_eq!(printed(Format::Csv, &rows), "name,lead\n\"'=1,\\u{1b}[2J\",-4\nb,\n");
        assert_eq!(printed(Format::Table, &rows), "NAME          LEAD\n=1,\\u{1b}[2J    -4\nb                -\n");
        assert_eq!(printed(Format::Json, &rows[1..]), "{\"name\":\"b\",\"lead\":null}\n");
    }

    #[test]
    fn no_rows_still_have_a_header() {
        assert_eq!(printed(Format::Csv, &[]), "name,lead\n");
    }
}
