//! Shares the tiles of a call's sweeps among the calling thread and workers of a pool.
//!
//! A decoder has hundreds of sweeps of a few microseconds, and waking a thread takes tens. So a worker
//! of rayon stays from one sweep to the next, and leaves only when the call ends or has long had nothing for it.

use super::{Pool, in_default_mode};
use smallvec::SmallVec;
use std::error::Error;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};
use std::time::Duration;

/// A thread that waits spins so many times, and then yields, which lets one finish that the system
/// has put on the same core. After the most polls a worker leaves, and the caller sleeps between them.
const SPINS: usize = 512;
const MOST_POLLS: usize = SPINS + 200;
const NAP: Duration = Duration::from_micros(50);
/// The most jobs that may wait for a worker. Past that the pool is busy, or has lost its threads in a
/// fork, and more jobs would only pile up.
const MOST_WAITING: usize = 256;
/// The bits of [`Board::next`] that count tiles. No call would get through more in a year.
const TILE_BITS: u32 = 40;
const ENDED: u64 = u64::MAX;

/// The threads of the pool that the caller is in, or else of the global one. If the system refuses
/// to start those, where rayon would panic, the caller works alone.
pub fn in_pool() -> usize {
    static HAS_GLOBAL_POOL: LazyLock<bool> = LazyLock::new(|| {
        // The error of a pool that has been started before is the one without a cause.
        let started = rayon::ThreadPoolBuilder::new().build_global();
        started.err().is_none_or(|error| error.source().is_none())
    });
    let has_pool = rayon::current_thread_index().is_some() || *HAS_GLOBAL_POOL;
    if has_pool { rayon::current_num_threads() } else { 1 }
}

/// What the threads need to know of a sweep.
#[derive(Clone, Copy)]
pub struct SweepSize {
    pub tiles: usize,
    /// How many threads it can keep busy.
    pub threads: usize,
}

/// Runs these tiles of the sweep with this number, on the thread with that number.
pub type Run<'a> = &'a (dyn Fn(usize, Range<usize>, usize) + Sync);

/// Calls `call` with a function that runs each tile of a sweep once, given its place in `sweeps`. Sweeps
/// must come in their order. Each thread's number is below `threads`, and is no other's at that time.
#[inline]
pub fn with_workers<T>(
    sweeps: &[SweepSize],
    threads: usize,
    pool: Option<&dyn Pool>,
    run: Run,
    call: impl FnOnce(&dyn Fn(usize)) -> T,
) -> T {
    if threads < 2 {
        return call(&|sweep| run(sweep, 0..sweeps[sweep].tiles, 0));
    }
    let present = (0..threads).map(|_| AtomicBool::new(false)).collect();
    let board = Board { sweeps, run, next: AtomicU64::new(0), done: AtomicUsize::new(0), present };
    if let Some(pool) = pool {
        return call(&|sweep| board.lead_in(sweep, pool));
    }
    let work = |thread: usize| in_default_mode(|| board.serve(thread));
    let loan = Loan { work: Arc::default(), next: &board.next };
    // SAFETY: only the lifetime changes. Workers use the reference under the read lock alone, and
    // `loan` takes it back under the write lock before `work` goes out of scope, panic or not.
    loan.set(Some(unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(&work) }));
    call(&|sweep| board.lead(sweep, &loan))
}

/// Where the threads of one call meet.
struct Board<'a> {
    sweeps: &'a [SweepSize],
    run: Run<'a>,
    /// One more than the number of the current sweep, and below that the first tile that nobody has taken.
    next: AtomicU64,
    /// The tiles of the current sweep that have run.
    done: AtomicUsize,
    /// For each thread, whether it is working or on its way.
    present: SmallVec<[AtomicBool; 16]>,
}

impl Board<'_> {
    /// Puts up a sweep for the threads to share, or else runs it.
    fn open(&self, sweep: usize) -> Option<SweepSize> {
        let size @ SweepSize { tiles, threads } = self.sweeps[sweep];
        if threads < 2 || (tiles as u64) >> TILE_BITS > 0 {
            (self.run)(sweep, 0..tiles, 0);
            return None;
        }
        self.done.store(0, Relaxed);
        self.next.store((sweep as u64 + 1) << TILE_BITS, Release);
        Some(size)
    }

    /// One sweep on the threads of a host. They are numbered as they come, as the host is not trusted to.
    fn lead_in(&self, sweep: usize, pool: &dyn Pool) {
        let Some(SweepSize { threads, .. }) = self.open(sweep) else { return };
        let threads = threads.min(self.present.len());
        let arrivals = AtomicUsize::new(0);
        pool.broadcast(&|| {
            let thread = arrivals.fetch_add(1, Relaxed);
            in_default_mode(|| while thread < threads && self.take_a_share(thread) {});
        });
        while self.take_a_share(0) {}
    }

    /// The caller's part in one sweep with rayon.
    fn lead(&self, sweep: usize, loan: &Loan) {
        let Some(SweepSize { tiles, threads }) = self.open(sweep) else { return };
        for (thread, is_present) in self.present.iter().enumerate().take(threads).skip(1) {
            if !is_present.swap(true, Acquire) && !loan.invite(thread) {
                is_present.store(false, Relaxed);
            }
        }
        while self.take_a_share(0) {}
        for polls in (0..).take_while(|_| self.done.load(Acquire) < tiles) {
            if polls < MOST_POLLS { pause(polls) } else { std::thread::sleep(NAP) }
        }
    }

    /// A worker's part in the call.
    fn serve(&self, thread: usize) {
        let mut polls = 0;
        while polls < MOST_POLLS && self.next.load(Relaxed) != ENDED {
            polls = if self.take_a_share(thread) { 0 } else { polls + 1 };
            pause(polls);
        }
        self.present[thread].store(false, Release);
    }

    /// Whether there were tiles left. Shares shrink toward the end, so the threads finish together
    /// however late one starts.
    fn take_a_share(&self, thread: usize) -> bool {
        let share = |next: u64| {
            let sweep = ((next >> TILE_BITS) as usize).checked_sub(1)?;
            let &SweepSize { tiles, threads } = self.sweeps.get(sweep)?;
            let first = (next % (1 << TILE_BITS)) as usize;
            let count = (tiles - first).div_ceil(2 * threads.min(self.present.len()));
            (count > 0).then_some((sweep, first..first + count))
        };
        let taken = self
            .next
            .fetch_update(Acquire, Acquire, |next| Some(next + share(next)?.1.len() as u64));
        let Some((sweep, tiles)) = taken.ok().and_then(share) else { return false };
        (self.run)(sweep, tiles.clone(), thread);
        self.done.fetch_add(tiles.len(), Release);
        true
    }
}

fn pause(polls: usize) {
    if polls < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
}

/// The count of the jobs that have not started, in the queue that this thread's jobs go to. A worker
/// has a queue of its own, and all other threads share that of the global pool.
fn waiting_jobs() -> Arc<AtomicUsize> {
    static SHARED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
    thread_local!(static OF_WORKER: Arc<AtomicUsize> = Arc::default());
    let of_worker = rayon::current_thread_index().and_then(|_| OF_WORKER.try_with(Arc::clone).ok());
    of_worker.unwrap_or_else(|| SHARED.clone())
}

type Work<'a> = &'a (dyn Fn(usize) + Sync);

/// Work that the pool may join until this is dropped.
///
/// A rayon scope would wait for jobs that have not started, and run other jobs meanwhile. Either
/// deadlocks if the caller holds a lock that those other jobs want, as on a host's tensors. This
/// waits only for the workers that have come, which it tells to leave through their [`Board::next`].
struct Loan<'a> {
    work: Arc<RwLock<Option<Work<'static>>>>,
    next: &'a AtomicU64,
}

impl Loan<'_> {
    fn set(&self, work: Option<Work<'static>>) {
        *self.work.write().unwrap_or_else(PoisonError::into_inner) = work;
    }

    /// Asks for a worker, unless too many jobs wait already.
    fn invite(&self, thread: usize) -> bool {
        let shared = self.work.clone();
        let waiting = waiting_jobs();
        if waiting.load(Relaxed) >= MOST_WAITING + thread {
            return false;
        }
        waiting.fetch_add(1, Relaxed);
        rayon::spawn(move || {
            waiting.fetch_sub(1, Relaxed);
            if let Ok(Some(work)) = shared.try_read().as_deref() {
                work(thread);
            }
        });
        true
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.next.store(ENDED, Relaxed);
        // The workers leave sooner than this thread would wake from a wait for the lock.
        (0..MOST_POLLS).take_while(|_| self.work.try_write().is_err()).for_each(pause);
        self.set(None);
    }
}
