//! Has the disk work while a file grows, so that the sync at a checkpoint has little left to wait for.

use std::fs::File;
use std::ops::Range;

/// Writing starts each time a file has grown by this much.
const STEP_BYTES: u64 = 4 << 20;

/// Hears that `appended` has been added to a file. It promises nothing: only a sync makes the bytes durable.
pub fn write_back(file: &File, appended: Range<u64>) {
    let [start, end] = [appended.start, appended.end].map(|offset| offset - offset % STEP_BYTES);
    if start < end {
        start_writing(file, start..end);
    }
}

/// Without its flags to wait, the call leaves any failure of the disk for the sync to report.
#[cfg(target_os = "linux")]
fn start_writing(file: &File, Range { start, end }: Range<u64>) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes only numbers, and the descriptor stays open while `file` is borrowed.
    unsafe { libc::sync_file_range(file.as_raw_fd(), start as _, (end - start) as _, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_writing(_file: &File, _bytes: Range<u64>) {}
