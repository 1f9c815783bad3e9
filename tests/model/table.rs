//! Seeded tables, and the plain reading of the language's rules on values.

use std::cmp::Ordering;

use serde_json::{Map, Value, json};

pub type Row = Map<String, Value>;

/// Columns `id`, `k` (text), `n` (int), `x` (float), `c` (one of four names) and `t` (text that needs quotes).
pub fn table(random: &mut fastrand::Rng, rows: usize) -> Vec<Row> {
    // From one hot key to nearly all distinct.
    let (keys, hot) = (*random.choice(&[2, 20, 300, 100_000]).unwrap(), *random.choice(&[0.0, 0.0, 0.5]).unwrap());
    let row = |id: usize| {
        let key = if random.f64() < hot { 1 } else { random.usize(..keys) };
        let k = match key % 4 {
            _ if id == 0 => "first".to_owned(),
            0 => key.to_string(),
            1 => format!("ENSG{key:011}"),
            2 => format!("{}{key}", "long".repeat(20)),
            _ => format!("é{key}"),
        };
        let t = ["plain", "a\tb", "two\nlines", "4\" gel", "\"whole\"", "x,y"]
            [if random.f64() < 0.9 { 0 } else { random.usize(..6) }];
        let t = if random.f64() < 0.01 { t.repeat(300) } else { t.to_owned() };
        let c = ["afr", "eas", "nfe", "sas"][random.usize(..4)];
        let row = json!({"id": id, "k": k, "n": random.i64(-20..300), "x": f64::from(random.i32(-400..400)) / 8.0 + 0.0625, "c": c, "t": t});
        let mut row = row.as_object().unwrap().clone();
        row.retain(|name, _| id == 0 || matches!(name.as_str(), "id" | "c") || random.f64() > 0.05);
        row
    };
    (0..rows).map(row).collect()
}

pub fn csv(rows: &[Row], columns: &[&str]) -> String {
    let cell = |value: Option<&Value>| match value {
        None => String::new(),
        Some(Value::String(text)) if text.contains(['"', ',', '\n']) => format!("\"{}\"", text.replace('"', "\"\"")),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    };
    let line = |row: &Row| columns.iter().map(|name| cell(row.get(*name))).collect::<Vec<_>>().join(",") + "\n";
    columns.join(",") + "\n" + &rows.iter().map(line).collect::<String>()
}

/// Numbers by value, then texts by bytes. Missing comes last in either direction.
pub fn compare(left: Option<&Value>, right: Option<&Value>, is_descending: bool) -> Ordering {
    let (Some(left), Some(right)) = (left, right) else { return left.is_none().cmp(&right.is_none()) };
    let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let ordering = match (number(left), number(right)) {
        (Some(left), Some(right)) => left.total_cmp(&right),
        (None, None) => left.as_str().cmp(&right.as_str()),
        (left, right) => left.is_none().cmp(&right.is_none()),
    };
    if is_descending { ordering.reverse() } else { ordering }
}

/// A key that begins with `-` is descending.
pub fn sorted(rows: &[Row], keys: &[&str]) -> Vec<Row> {
    let by = |key: &&str, left: &Row, right: &Row| {
        let name = key.trim_start_matches('-');
        compare(left.get(name), right.get(name), key.starts_with('-'))
    };
    let mut rows = rows.to_vec();
    rows.sort_by(|left, right| keys.iter().fold(Ordering::Equal, |ordering, key| ordering.then(by(key, left, right))));
    rows
}

pub fn groups(rows: &[Row], keys: &[&str]) -> Vec<Vec<Row>> {
    sorted(rows, keys)
        .chunk_by(|left, right| keys.iter().all(|key| left.get(*key) == right.get(*key)))
        .map(<[Row]>::to_vec)
        .collect()
}

pub fn values(rows: &[Row], name: &str) -> Vec<Value> {
    rows.iter().filter_map(|row| row.get(name).cloned()).collect()
}

pub fn numbers(rows: &[Row], name: &str) -> Vec<f64> {
    values(rows, name).iter().filter_map(Value::as_f64).collect()
}

pub fn retained(row: &Row, names: &[&str]) -> Row {
    names.iter().filter_map(|&name| Some((name.to_owned(), row.get(name)?.clone()))).collect()
}

/// `row` with the fields of `more` that are not missing.
pub fn with(row: &Row, more: Value) -> Row {
    let is_present =
        |(_, value): &(String, Value)| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
    row.clone().into_iter().chain(more.as_object().unwrap().clone().into_iter().filter(is_present)).collect()
}

/// Equal with keys in the same order, and numbers to nine digits.
pub fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Object(left), Value::Object(right)) => {
            left.keys().eq(right.keys()) && left.values().zip(right.values()).all(|(left, right)| same(left, right))
        }
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same(left, right))
        }
        _ => left
            .as_f64()
            .zip(right.as_f64())
            .map_or(left == right, |(left, right)| (left - right).abs() <= 1e-9 * right.abs()),
    }
}
