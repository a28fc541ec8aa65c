//! A long list, one page at a time.

use serde::{Deserialize, Serialize};

pub(crate) const PAGE_ROWS: usize = 50;

/// Rows are listed by descending key.
#[derive(Deserialize)]
pub(crate) struct Filter<Key> {
    /// The key at which the page starts.
    pub from: Option<Key>,
    #[serde(default)]
    search: String,
    status: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Page<Key, Row> {
    pub rows: Vec<Row>,
    /// Where the next page starts, if there is one.
    pub next: Option<Key>,
    /// What the list lacks.
    pub notes: Vec<String>,
}

impl<Key: PartialOrd> Filter<Key> {
    pub fn reaches(&self, key: &Key) -> bool {
        self.from.as_ref().is_none_or(|from| key <= from)
    }

    /// A row can have several, as a job that has failed and left processes running.
    pub fn allows<S: Serialize>(&self, statuses: impl IntoIterator<Item = S>) -> bool {
        let is = |wanted: &str, status: S| serde_json::to_value(status).is_ok_and(|status| status == wanted);
        self.status.as_ref().is_none_or(|wanted| statuses.into_iter().any(|status| is(wanted, status)))
    }

    /// In any letter case. `texts` are not looked at unless there is a search.
    pub fn finds<T: AsRef<str>>(&self, texts: impl IntoIterator<Item = T>) -> bool {
        let wanted = self.search.trim().to_lowercase();
        wanted.is_empty() || texts.into_iter().any(|text| text.as_ref().to_lowercase().contains(&wanted))
    }

    /// If a number is searched for, the row that has it leads the first page.
    pub fn number(&self) -> Option<u64> {
        self.search.trim().trim_start_matches('#').parse().ok()
    }
}

impl<Key, Row> Page<Key, Row> {
    pub fn of(rows: impl IntoIterator<Item = (Key, Row)>) -> Self {
        let mut rest = rows.into_iter();
        let rows = rest.by_ref().take(PAGE_ROWS).map(|(_, row)| row).collect();
        Self { rows, next: rest.next().map(|(key, _)| key), notes: Vec::new() }
    }
}
