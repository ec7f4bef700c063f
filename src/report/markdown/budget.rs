//! Keeps a comment within its size.

/// Kept free for the headline, the footer and the forge's marker.
const RESERVE: usize = 2_000;

/// Text that grows until its room is used up.
pub struct Budget {
    pub left: usize,
    pub dropped: usize,
}

impl Budget {
    pub fn of(max_bytes: usize) -> Self {
        Self { left: max_bytes.saturating_sub(RESERVE), dropped: 0 }
    }

    pub fn fits(&mut self, bytes: usize) -> bool {
        self.left.checked_sub(bytes).map(|left| self.left = left).is_some()
    }

    pub fn take(&mut self, parts: impl IntoIterator<Item = String>) -> String {
        let (kept, dropped): (Vec<String>, Vec<String>) = parts.into_iter().partition(|part| self.fits(part.len()));
        self.dropped += dropped.len();
        kept.concat()
    }
}
