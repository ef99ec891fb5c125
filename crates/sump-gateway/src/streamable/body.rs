//! Reads bodies within a size for each, and a size for all together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;

#[derive(Clone, Default)]
pub struct Budget {
    max_each: usize,
    max_together: usize,
    used: Arc<AtomicUsize>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unread {
    TooLarge {
        max_bytes: usize,
    },
    /// Other bodies take up the budget.
    NoRoom,
    Broken(String),
}

impl Budget {
    pub fn new(max_each: usize, max_together: usize) -> Self {
        Self::default().resized(max_each, max_together)
    }

    /// The same account under other limits.
    pub fn resized(&self, max_each: usize, max_together: usize) -> Self {
        Self { max_each, max_together: max_together.max(max_each), used: self.used.clone() }
    }

    pub fn buffer(&self) -> Buffer {
        Buffer { bytes: Vec::new(), budget: self.clone() }
    }

    /// Bytes that count against the budget until their last share is dropped.
    pub fn hold(&self, bytes: Vec<u8>) -> Option<Bytes> {
        self.spend(bytes.len()).ok()?;
        Some(Bytes::from_owner(Buffer { bytes, budget: self.clone() }))
    }

    fn spend(&self, size: usize) -> Result<usize, Unread> {
        let spend = |used: usize| Some(used + size).filter(|sum| *sum <= self.max_together);
        self.used.fetch_update(Relaxed, Relaxed, spend).map_err(|_| Unread::NoRoom)
    }

    /// A whole body. One that announces too great a length is refused unread.
    pub async fn read<B>(&self, mut body: B) -> Result<Bytes, Unread>
    where
        B: Body<Data = Bytes, Error: std::error::Error> + Unpin,
    {
        if body.size_hint().lower() > self.max_each as u64 {
            return Err(Unread::TooLarge { max_bytes: self.max_each });
        }
        let mut buffer = self.buffer();
        while let Some(chunk) = next_chunk(&mut body).await? {
            buffer.push(&chunk)?;
        }
        let whole = buffer.take();
        Ok(whole.slice_ref(sump_wire::text::without_bom(&whole[..])))
    }
}

pub async fn next_chunk<B>(body: &mut B) -> Result<Option<Bytes>, Unread>
where
    B: Body<Data = Bytes, Error: std::error::Error> + Unpin,
{
    let frame = body.frame().await.transpose().map_err(|error| Unread::Broken(cause(&error)))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// The innermost error. hyper's outer ones say only which layer failed.
pub fn cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}

/// Bytes that count against a budget until they are taken or dropped.
pub struct Buffer {
    bytes: Vec<u8>,
    budget: Budget,
}

impl Buffer {
    pub fn push(&mut self, more: &[u8]) -> Result<(), Unread> {
        if self.bytes.len() + more.len() > self.budget.max_each {
            return Err(Unread::TooLarge { max_bytes: self.budget.max_each });
        }
        self.budget.spend(more.len())?;
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    pub fn take(&mut self) -> Bytes {
        self.budget.used.fetch_sub(self.bytes.len(), Relaxed);
        std::mem::take(&mut self.bytes).into()
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_share_the_budget_and_give_it_back() {
        let budget = Budget::new(4, 6);
        let (mut first, mut second) = (budget.buffer(), budget.buffer());
        assert_eq!(first.push(b"1234"), Ok(()));
        assert_eq!(first.push(b"5"), Err(Unread::TooLarge { max_bytes: 4 }));
        assert_eq!(second.push(b"123"), Err(Unread::NoRoom));
        drop(first);
        assert_eq!(second.push(b"123"), Ok(()));
    }
}
