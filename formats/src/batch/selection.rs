//! Which rows a decoder is asked for.

/// Some of the next `len` rows.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    #[cfg_attr(not(feature = "parquet"), expect(dead_code, reason = "only the decoders of Parquet pass over rows"))]
    pub len: usize,
    /// Their numbers in ascending order, unless they are all.
    rows: Option<&'a [u32]>,
    /// The number of the first of the `len`.
    start: usize,
}

impl<'a> Selection<'a> {
    pub fn new(len: usize, rows: Option<&'a [u32]>) -> Self {
        Self { len, rows, start: 0 }
    }

    /// How far from the start each selected row is, unless all are selected.
    #[inline(always)]
    pub fn offsets(self) -> Option<impl ExactSizeIterator<Item = usize> + Clone + 'a> {
        self.rows.map(|rows| rows.iter().map(move |&row| row as usize - self.start))
    }
}

#[cfg(feature = "parquet")]
impl Selection<'_> {
    pub fn all(len: usize) -> Self {
        Self::new(len, None)
    }

    pub fn none(len: usize) -> Self {
        Self::new(len, Some(&[]))
    }

    /// How many rows are selected.
    #[inline(always)]
    pub fn count(self) -> usize {
        self.rows.map_or(self.len, <[u32]>::len)
    }

    /// The offset of the first selected row.
    pub fn first(self) -> Option<usize> {
        self.offsets().map_or((self.len > 0).then_some(0), |mut offsets| offsets.next())
    }

    /// Takes off its first rows, up to `most` of them.
    #[inline(always)]
    pub fn split_off(&mut self, most: usize) -> Self {
        let mut front = Self { len: most.min(self.len), ..*self };
        self.len -= front.len;
        self.start += front.len;
        if let Some(rows) = self.rows {
            let count = rows[..front.len.min(rows.len())].partition_point(|&row| (row as usize) < self.start);
            front.rows = Some(&rows[..count]);
            self.rows = Some(&rows[count..]);
        }
        front
    }
}
