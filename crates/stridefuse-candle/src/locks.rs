//! Takes the storage locks of all the tensors of a call.
//!
//! candle's ops lock their operands in any order, so no order of ours would be safe. Instead a call
//! never waits while it holds a lock: it lets go of all, waits for the one that was busy, and tries
//! the others again. Nor does stridefuse wait for, or run, other rayon jobs during a kernel.
//!
//! candle shows a storage's lock only through the guard from `storage_and_layout`, which queues
//! behind any writer, running or waiting, and has no timeout. So only the waits after that one
//! have a limit.

use crate::{List, storage};
use candle_core::{StorageMutRef, StorageRef, Tensor};
use std::ptr;
use std::time::Duration;
use stridefuse::{Error, ErrorKind, Port, Result, View, ViewMut};

/// A lock that stays busy for this long is most likely held further up the caller's own stack.
const PATIENCE: Duration = Duration::from_secs(5);

enum Guard<'a> {
    Read(StorageRef<'a>),
    Write(StorageMutRef<'a>),
}

/// Some tensors of a call, each with its port.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub ports: &'a [Port],
    pub tensors: &'a [&'a Tensor],
}

impl Operands<'_> {
    fn check_count(self, role: &str) -> Result<()> {
        if self.ports.len() == self.tensors.len() {
            return Ok(());
        }
        let names: Vec<_> = self.ports.iter().map(Port::name).collect();
        let expected = format_args!("{} {role}(s) [{}]", names.len(), names.join(", "));
        Err(Error::new(ErrorKind::Call, expected, self.tensors.len()))
    }
}

pub fn blame(port: &Port, error: Error) -> Error {
    error.about(format_args!("tensor `{}`", port.name()))
}

/// Calls `body` with views of `read` and `written`. Only tensors that are read may share a storage.
pub fn with_views<T>(
    read: Operands,
    written: Operands,
    body: impl FnOnce(&[View], &mut [ViewMut]) -> Result<T>,
) -> Result<T> {
    read.check_count("input")?;
    written.check_count("destination")?;
    let reads = read.tensors.len();
    let port =
        |index: usize| read.ports.get(index).unwrap_or_else(|| &written.ports[index - reads]);
    let tensors = || read.tensors.iter().chain(written.tensors);
    let locks: List<_> =
        tensors().map(|tensor| StorageRef::rwlock(&tensor.storage_and_layout().0)).collect();
    for index in reads..locks.len() {
        if let Some(other) = locks[..index].iter().position(|lock| ptr::eq(*lock, locks[index])) {
            return Err(blame(port(index), shared_storage(port(other))));
        }
    }

    // A plain read would queue behind a waiting writer, even on a storage that this call holds.
    let take = |index: usize| match index < reads {
        true => locks[index].try_read_recursive().map(Guard::Read),
        false => locks[index].try_write().map(Guard::Write),
    };
    let wait_for = |index: usize| match index < reads {
        true => locks[index].try_read_recursive_for(PATIENCE).map(Guard::Read),
        false => locks[index].try_write_for(PATIENCE).map(Guard::Write),
    };
    let mut guards = List::new();
    let mut awaited = None;
    while guards.len() < locks.len() {
        let index = guards.len();
        let held = awaited.take_if(|(awaited, _)| *awaited == index).map(|(_, guard)| guard);
        if let Some(guard) = held.or_else(|| take(index)) {
            guards.push(guard);
        } else {
            guards.clear();
            drop(awaited.take());
            awaited = Some((index, wait_for(index).ok_or_else(|| blame(port(index), busy()))?));
        }
    }

    let mut views = List::new();
    let mut views_mut = List::new();
    for (index, (guard, tensor)) in guards.iter_mut().zip(tensors()).enumerate() {
        let layout = tensor.layout();
        let viewed = match guard {
            Guard::Read(guard) => storage::view(guard, layout).map(|view| views.push(view)),
            Guard::Write(guard) => {
                storage::view_mut(guard, layout).map(|view| views_mut.push(view))
            }
        };
        viewed.map_err(|error| blame(port(index), error))?;
    }
    body(&views, &mut views_mut)
}

#[cold]
fn shared_storage(other: &Port) -> Error {
    let found = format_args!("one that shares it with `{}`", other.name());
    Error::new(ErrorKind::Call, "a destination with a storage of its own", found).with_help(
        "to work in place, pass the tensor once, and let the graph slice it and `store` to it",
    )
}

#[cold]
fn busy() -> Error {
    let found = format_args!("one that stayed locked for {PATIENCE:?}");
    Error::new(ErrorKind::Call, "a storage that can be locked", found)
        .with_help("drop any guard from `storage_and_layout` before the call")
}
