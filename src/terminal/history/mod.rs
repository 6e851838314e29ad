//! The rows that have scrolled off a screen, stored as logical lines in compressed pages. Rows are
//! numbered from the terminal's creation, so a number stays valid as old pages are dropped.

mod attributes;
pub mod glyph;
mod page;
mod sealed;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

pub use attributes::{CellAttributes, Color, Effect, Style};
pub use page::Page;
use page::RowEnd;
pub use sealed::{PageId, SealedPage};
use serde::{Deserialize, Serialize, Serializer};

/// A page is sealed at the first line ending after this many bytes.
const TARGET_PAGE_BYTES: usize = 32 << 10;
/// An unterminated line is split into pages of this size.
const MAX_PAGE_BYTES: usize = 128 << 10;
/// The maximum memory for uncompressed pages during bulk output.
const MAX_UNCOMPRESSED_BYTES: usize = 4 << 20;

/// A reference to a page, which is decompressed lazily.
#[derive(Clone, Copy)]
pub struct PageRef<'a> {
    first_row: u64,
    source: PageSource<'a>,
}

#[derive(Clone, Copy)]
enum PageSource<'a> {
    Sealed(&'a SealedPage),
    Open(&'a Page),
}

impl<'a> PageRef<'a> {
    pub fn get_row_range(&self) -> Range<u64> {
        self.first_row..self.first_row + self.get_row_ends().len() as u64
    }

    fn get_row_ends(&self) -> &'a [RowEnd] {
        match self.source {
            PageSource::Sealed(sealed) => sealed.get_row_ends(),
            PageSource::Open(page) => &page.row_ends,
        }
    }

    pub fn load_text(&self) -> Cow<'a, str> {
        match self.source {
            PageSource::Sealed(sealed) => sealed.load_text(),
            PageSource::Open(page) => Cow::Borrowed(page.text()),
        }
    }

    pub fn load_page(&self) -> Cow<'a, Page> {
        match self.source {
            PageSource::Sealed(sealed) => sealed.load_page(),
            PageSource::Open(page) => Cow::Borrowed(page),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct History {
    #[serde(skip)]
    line_limit: usize,
    dropped_rows: u64,
    #[serde(serialize_with = "serialize_as_empty")]
    sealed_pages: VecDeque<Arc<SealedPage>>,
    tail: Page,
    /// The weight sealed since [`Self::compress_if_idle`]. Above `line_limit`, it indicates bulk
    /// output.
    #[serde(skip)]
    recent_weight: usize,
}

fn serialize_as_empty<T, S: Serializer>(_pages: &T, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq([(); 0])
}

impl History {
    pub fn new(limit: usize) -> Self {
        Self { line_limit: limit, ..Self::default() }
    }

    /// The pages that are skipped when a history is serialized.
    pub fn sealed_pages(&self) -> impl Iterator<Item = &Arc<SealedPage>> {
        self.sealed_pages.iter()
    }

    /// Restores the sealed pages of a deserialized history.
    pub fn restore_pages(&mut self, sealed: Vec<Arc<SealedPage>>) {
        self.sealed_pages.extend(sealed);
    }

    pub fn set_line_limit(&mut self, lines: usize) {
        self.line_limit = lines;
    }

    /// The page that new rows are appended to. Call [`Self::seal_tail_if_full`] after each row.
    pub fn tail_mut(&mut self) -> &mut Page {
        &mut self.tail
    }

    pub fn tail(&self) -> &Page {
        &self.tail
    }

    /// Seals the tail if it is full, and drops pages older than `line_limit` plus `extra_rows`
    /// lines.
    #[inline]
    pub fn seal_tail_if_full(&mut self, extra_rows: u16) {
        let bytes = self.tail.text.len() + self.tail.runs.len() * 8;
        if bytes >= TARGET_PAGE_BYTES && (self.tail.text.ends_with('\n') || bytes >= MAX_PAGE_BYTES)
        {
            self.seal_tail(usize::from(extra_rows));
        }
    }

    fn seal_tail(&mut self, extra_rows: usize) {
        let mut page = SealedPage::from_page(std::mem::take(&mut self.tail));
        let pages = || self.sealed_pages.iter().map(Arc::as_ref).chain([&page]);
        let skip_compression = self.recent_weight > self.line_limit
            && pages().filter_map(SealedPage::get_uncompressed_bytes).sum::<usize>()
                <= MAX_UNCOMPRESSED_BYTES;
        let mut reusable_page = if skip_compression { None } else { page.compress() };
        self.recent_weight = self.recent_weight.saturating_add(page.get_weight());
        self.sealed_pages.push_back(Arc::new(page));

        let mut weight: usize = self.sealed_pages().map(|page| page.get_weight()).sum();
        let mut rows = self.count_sealed_rows();
        while let Some(oldest) = self.sealed_pages.pop_front_if(|oldest| {
            weight - oldest.get_weight() > self.line_limit.saturating_add(extra_rows)
                && rows - oldest.get_row_ends().len() >= extra_rows
        }) {
            weight -= oldest.get_weight();
            rows -= oldest.get_row_ends().len();
            self.dropped_rows += oldest.get_row_ends().len() as u64;
            reusable_page = reusable_page.or_else(|| Arc::into_inner(oldest)?.into_uncompressed());
        }
        // Reuse the allocation.
        self.tail = reusable_page.unwrap_or_default();
        self.tail.truncate(0);
    }

    /// Compresses the uncompressed pages, unless bulk output has continued since the last call.
    pub fn compress_if_idle(&mut self) {
        if std::mem::take(&mut self.recent_weight) <= self.line_limit {
            for page in
                self.sealed_pages.iter_mut().filter(|page| page.get_uncompressed_bytes().is_some())
            {
                Arc::make_mut(page).compress();
            }
        }
    }

    /// Compresses all sealed pages and frees unused capacity.
    pub fn compact(&mut self) {
        self.recent_weight = 0;
        self.compress_if_idle();
        self.tail.shrink_to_fit();
    }

    fn count_sealed_rows(&self) -> usize {
        self.sealed_pages().map(|page| page.get_row_ends().len()).sum()
    }

    /// Returns the number of the next row.
    pub fn get_end_row(&self) -> u64 {
        self.dropped_rows + (self.count_sealed_rows() + self.tail.count_rows()) as u64
    }

    /// Returns the first row of the last `line_limit` lines above `top`.
    pub fn find_start_row(&self, top: u64) -> u64 {
        let page_refs = self.list_pages(&self.tail);
        let ends = page_refs.iter().rev().flat_map(|page_ref| {
            page_ref.get_row_range().rev().zip(page_ref.get_row_ends().iter().rev())
        });
        let mut line_ends = ends.filter(|(row, end)| *row < top && !end.is_wrapped());
        line_ends.nth(self.line_limit).map_or(self.dropped_rows, |(row, _)| row + 1)
    }

    /// Returns all pages in order, with `tail` replacing the last.
    pub fn list_pages<'a>(&'a self, tail: &'a Page) -> Vec<PageRef<'a>> {
        let sources = self
            .sealed_pages()
            .map(|page| PageSource::Sealed(page))
            .chain([PageSource::Open(tail)]);
        let mut first_row = self.dropped_rows;
        let page_ref = |source| {
            let page_ref = PageRef { first_row, source };
            first_row = page_ref.get_row_range().end;
            page_ref
        };
        sources.map(page_ref).collect()
    }

    /// Moves sealed pages into the tail until it has `rows` finished rows, or none remain.
    pub fn unseal_rows(&mut self, rows: usize) {
        while self.tail.count_rows() < rows
            && let Some(sealed) = self.sealed_pages.pop_back()
        {
            let previous_tail = std::mem::replace(&mut self.tail, sealed.load_page().into_owned());
            self.tail.append(&previous_tail, 0..previous_tail.count_rows());
        }
    }

    /// Clears the wrap flag of the last row.
    pub fn end_line(&mut self) {
        let sealed_end = self.sealed_pages.back().and_then(|page| page.get_row_ends().last());
        if sealed_end.is_some_and(|end| end.is_wrapped()) {
            self.unseal_rows(1);
        }
        self.tail.end_line();
    }

    /// Removes and returns the last `rows` rows.
    pub fn take_rows(&mut self, rows: usize) -> Page {
        self.unseal_rows(rows);
        self.tail.split_off(self.tail.count_rows().saturating_sub(rows))
    }

    /// Re-wraps every line at `cols`. `cursor` is a byte offset in the tail.
    pub fn rewrap(&mut self, cols: u16, cursor: usize) {
        for page in &mut self.sealed_pages {
            if let Some(rewrapped) = page.to_rewrapped(cols) {
                *page = Arc::new(rewrapped);
            }
        }
        self.tail.rewrap(cols, Some(cursor));
    }

    pub fn clear(&mut self) {
        *self = Self { dropped_rows: self.get_end_row(), ..Self::new(self.line_limit) };
    }
}
