//! Advice to the system about memory.

use std::ops::Range;

/// Asks for the memory at these addresses to be filled in huge pages. Most of what a long line costs
/// is a fault for each of its small pages.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "madvise takes a pointer")]
pub fn prefer_huge_pages(room: Range<usize>) {
    // The start must be that of a page, and this is a multiple of every usual page size.
    let start = room.start.next_multiple_of(64 * 1024);
    let (pages, bytes) = (std::ptr::without_provenance_mut(start), room.end.saturating_sub(start));
    // SAFETY: this advice changes no contents, whatever the addresses are.
    unsafe { libc::madvise(pages, bytes, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages(_: Range<usize>) {}
