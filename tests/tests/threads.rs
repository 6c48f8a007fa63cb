//! Which threads do the work. A binary with one test, as the global rayon pool starts only once.

#![cfg(target_os = "linux")]

use rayon::{ThreadPool, ThreadPoolBuilder};
use stridefuse::{Options, Pool, Program};
use stridefuse_tests::compile;

/// Writes 64 MiB, which the allocator takes fresh from the system each time.
const FILL: &str = "y = iota(length=16777216, dtype=i32)\noutput y";
/// More than a thread without work takes, and half of what `FILL` takes in huge pages.
const FAULTS_OF_WORK: u64 = 16;

/// The page faults of this thread. Whoever first writes to a fresh page takes one, so they show
/// who wrote an output without any timing.
fn page_faults() -> u64 {
    let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
    let (_, after_name) = stat.rsplit_once(')').unwrap();
    after_name.split_whitespace().nth(7).unwrap().parse().unwrap()
}

fn fill(program: &Program) {
    let y = program.eval(&[]).unwrap();
    assert_eq!(y[0].as_slice::<i32>().unwrap().last(), Some(&16_777_215));
}

/// How many of the pool's threads wrote a good part of the output of one call made in it.
fn writers(pool: &ThreadPool, program: &Program) -> usize {
    let before = pool.broadcast(|_| page_faults());
    pool.install(|| fill(program));
    let after = pool.broadcast(|_| page_faults());
    before.iter().zip(after).filter(|&(before, after)| after - before >= FAULTS_OF_WORK).count()
}

/// Says that it has three threads, and calls the work on so many new ones.
#[derive(Debug)]
struct Spawning(usize);

impl Pool for Spawning {
    fn threads(&self) -> usize {
        3
    }

    fn broadcast(&self, work: &(dyn Fn() + Sync)) {
        std::thread::scope(|scope| (0..self.0).for_each(|_| _ = scope.spawn(work)));
    }
}

#[test]
fn work_runs_in_the_hosts_pool_or_on_the_calling_thread_alone() {
    let alone = compile(FILL, Options::new().threads(1));
    let pooled = compile(FILL, Options::new());
    let before = page_faults();
    fill(&alone);
    assert!(page_faults() - before >= FAULTS_OF_WORK);

    let pool = ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    // A worker may wake too late to get a tile, but not every time.
    assert!((0..200).any(|_| writers(&pool, &pooled) == 2));
    assert!((0..5).all(|_| writers(&pool, &alone) == 1));

    for threads in [0, 1, 3, 20] {
        let program = compile(FILL, Options::new().pool(Spawning(threads)));
        let y = program.eval(&[]).unwrap();
        assert!(y[0].as_slice::<i32>().unwrap().iter().copied().eq(0..1 << 24));
        // The caller does what the pool leaves, and no more.
        let before = page_faults();
        let _y = program.eval(&[]).unwrap();
        assert_eq!(page_faults() - before >= FAULTS_OF_WORK, threads == 0);
    }

    assert!(ThreadPoolBuilder::new().build_global().is_ok(), "a call started the global pool");
}
