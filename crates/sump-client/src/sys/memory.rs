//! Advice to the system about memory.

use std::mem::MaybeUninit;

/// Asks for `room` to be filled in huge pages. Most of what a long line costs is a fault for each
/// of its small pages.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "madvise takes a pointer")]
pub fn prefer_huge_pages(room: &mut [MaybeUninit<u8>]) {
    // The start must be that of a page, and this is a multiple of every usual page size.
    let skipped = room.as_ptr().align_offset(64 * 1024);
    if let Some(pages) = room.get_mut(skipped..) {
        // SAFETY: the range is borrowed, and this advice changes none of its contents.
        unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages(_: &mut [MaybeUninit<u8>]) {}
