//! A full page of the history. It is shared with checkpoints, which write each page only once.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::page::{Page, RowEnd};

/// Lines that average more bytes than this count as several, which bounds memory use.
const BYTES_PER_LINE: usize = 512;

/// Pages with the same id have the same rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PageId(u64);

impl PageId {
    fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self(NEXT_ID.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(from = "CompressedPage")]
pub struct SealedPage {
    id: PageId,
    storage: PageStorage,
}

#[derive(Debug, Clone)]
enum PageStorage {
    /// Not compressed, as bulk output will probably evict it first.
    Uncompressed {
        page: Page,
        weight: usize,
        heap_bytes: usize,
    },
    Compressed(CompressedPage),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct CompressedPage {
    #[serde(with = "serde_bytes")]
    text: Box<[u8]>,
    #[serde(with = "serde_bytes")]
    runs: Box<[u8]>,
    row_ends: Box<[RowEnd]>,
    weight: usize,
    /// The length in bytes of the longest line.
    max_line_bytes: usize,
}

impl CompressedPage {
    fn new(page: &Page) -> Self {
        let runs = postcard::to_vec(&page.runs).unwrap_or_default();
        // An exact-size copy: shrinking in place would fragment the heap.
        let compress = |bytes| Box::<[u8]>::from(&*lz4_flex::block::compress_prepend_size(bytes));
        let runs = compress(&runs);
        let (mut max_line_bytes, mut line_bytes) = (0, 0);
        for row in 0..page.count_rows() {
            line_bytes += page.get_row_span(row).len();
            max_line_bytes = line_bytes.max(max_line_bytes);
            if !page.is_wrapped(row) {
                line_bytes = 0;
            }
        }
        let weight = compute_weight(page, runs.len());
        Self {
            text: compress(page.text.as_bytes()),
            runs,
            row_ends: (*page.row_ends).into(),
            weight,
            max_line_bytes,
        }
    }

    fn decompress_text(&self) -> String {
        String::from_utf8(decompress_bytes(&self.text)).unwrap_or_default()
    }

    fn decompress_page(&self) -> Page {
        let runs = postcard::from_bytes(&decompress_bytes(&self.runs)).unwrap_or_default();
        Page { text: self.decompress_text(), runs, row_ends: self.row_ends.to_vec() }
    }
}

fn compute_weight(page: &Page, run_bytes: usize) -> usize {
    let lines = page.row_ends.iter().filter(|end| !end.is_wrapped()).count();
    lines.max((page.text.len() + run_bytes / 8) / BYTES_PER_LINE)
}

fn decompress_bytes(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::block::decompress_size_prepended(bytes).unwrap_or_default()
}

impl From<CompressedPage> for SealedPage {
    fn from(compressed: CompressedPage) -> Self {
        Self { id: PageId::new(), storage: PageStorage::Compressed(compressed) }
    }
}

impl Serialize for SealedPage {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.storage {
            PageStorage::Uncompressed { page, .. } => {
                CompressedPage::new(page).serialize(serializer)
            }
            PageStorage::Compressed(compressed) => compressed.serialize(serializer),
        }
    }
}

impl SealedPage {
    pub fn from_page(page: Page) -> Self {
        let (weight, bytes) = (compute_weight(&page, 0), page.count_heap_bytes());
        Self {
            id: PageId::new(),
            storage: PageStorage::Uncompressed { page, weight, heap_bytes: bytes },
        }
    }

    /// Compresses the page, and returns the uncompressed one so that its allocation can be reused.
    pub fn compress(&mut self) -> Option<Page> {
        let PageStorage::Uncompressed { page, .. } = &mut self.storage else { return None };
        let page = std::mem::take(page);
        self.storage = PageStorage::Compressed(CompressedPage::new(&page));
        Some(page)
    }

    pub fn into_uncompressed(self) -> Option<Page> {
        let PageStorage::Uncompressed { page, .. } = self.storage else { return None };
        Some(page)
    }

    pub fn id(&self) -> PageId {
        self.id
    }

    /// Returns the number of lines that the page counts as against the history's limit.
    pub fn get_weight(&self) -> usize {
        let (PageStorage::Uncompressed { weight, .. }
        | PageStorage::Compressed(CompressedPage { weight, .. })) = self.storage;
        weight
    }

    /// Returns the heap size of the page, or `None` if it is compressed.
    pub fn get_uncompressed_bytes(&self) -> Option<usize> {
        let PageStorage::Uncompressed { heap_bytes: bytes, .. } = self.storage else { return None };
        Some(bytes)
    }

    pub(super) fn get_row_ends(&self) -> &[RowEnd] {
        match &self.storage {
            PageStorage::Uncompressed { page, .. } => &page.row_ends,
            PageStorage::Compressed(compressed) => &compressed.row_ends,
        }
    }

    pub fn load_text(&self) -> Cow<'_, str> {
        match &self.storage {
            PageStorage::Uncompressed { page, .. } => Cow::Borrowed(page.text()),
            PageStorage::Compressed(compressed) => Cow::Owned(compressed.decompress_text()),
        }
    }

    pub fn load_page(&self) -> Cow<'_, Page> {
        match &self.storage {
            PageStorage::Uncompressed { page, .. } => Cow::Borrowed(page),
            PageStorage::Compressed(compressed) => Cow::Owned(compressed.decompress_page()),
        }
    }

    /// Returns the page re-wrapped at `cols`, or `None` if no line wraps at either width.
    pub fn to_rewrapped(&self, cols: u16) -> Option<Self> {
        let rewrap = || {
            let mut page = self.load_page().into_owned();
            page.rewrap(cols, None);
            page
        };
        let PageStorage::Compressed(compressed) = &self.storage else {
            return Some(Self::from_page(rewrap()));
        };
        (compressed.max_line_bytes > usize::from(cols)
            || compressed.row_ends.iter().any(|end| end.is_wrapped()))
        .then(|| CompressedPage { row_ends: rewrap().row_ends.into(), ..compressed.clone() }.into())
    }
}
