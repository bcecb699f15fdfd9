//! A result set as aligned text.

use mysql_async::Row;

/// The column names, then a line for each row of a text-protocol result. Numbers align to the right.
pub fn lines(rows: &[Row]) -> Vec<String> {
    let Some(first) = rows.first() else {
        return vec!["(no rows)".to_owned()];
    };
    let mut lines = vec![String::new(); rows.len() + 1];
    for (index, column) in first.columns_ref().iter().enumerate() {
        let values = rows.iter().map(|row| row.get(index).flatten().unwrap_or_else(|| "NULL".to_owned()));
        let cells: Vec<String> = std::iter::once(column.name_str().into_owned()).chain(values).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or_default();
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line += &if column.column_type().is_numeric_type() {
                format!("{cell:>width$}  ")
            } else {
                format!("{cell:width$}  ")
            };
        }
    }
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}
