//! Shares the tiles of a sweep among the calling thread and workers of the current rayon pool.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use stridefuse_plan::plan::Sweep;

/// The work that pays for waking one more thread.
const NANOSECONDS_PER_THREAD: f64 = 30_000.0;
/// How long the caller polls for the last tiles before it sleeps.
const MOST_POLLS: usize = 200;

/// How many threads the sweep can keep busy.
#[inline]
pub fn useful(sweep: &Sweep) -> usize {
    ((sweep.nanoseconds / NANOSECONDS_PER_THREAD) as usize).min(sweep.tiles())
}

/// Calls `run(thread, tiles)` until each tile has run once. `thread` is below `threads`, and no two
/// calls at the same time have the same one.
#[inline]
pub fn share(sweep: &Sweep, threads: usize, run: impl Fn(usize, Range<usize>) + Sync) {
    match if threads > 1 { threads.min(useful(sweep)) } else { 1 } {
        0 | 1 => run(0, 0..sweep.tiles()),
        threads => share_among(threads, sweep.tiles(), &run),
    }
}

fn share_among(threads: usize, tiles: usize, run: &(dyn Fn(usize, Range<usize>) + Sync)) {
    let (next, working) = (AtomicUsize::new(0), AtomicUsize::new(0));
    // Shares shrink toward the end, so the threads finish together however late one starts.
    let end_of_share = |start: usize| start + ((tiles - start) / (2 * threads)).max(1);
    let work = |thread: usize| {
        working.fetch_add(1, Relaxed);
        while let Ok(start) = next
            .fetch_update(Relaxed, Relaxed, |start| (start < tiles).then(|| end_of_share(start)))
        {
            run(thread, start..end_of_share(start));
        }
        working.fetch_sub(1, Relaxed);
    };
    rayon::in_place_scope(|scope| {
        for thread in 1..threads {
            scope.spawn(move |_| work(thread));
        }
        work(0);
        // Waking from the scope's own wait takes longer than a last tile does. Yielding lets a
        // worker finish that the system has put on this very core.
        (0..MOST_POLLS)
            .take_while(|_| working.load(Relaxed) > 0)
            .for_each(|_| std::thread::yield_now());
    });
}
