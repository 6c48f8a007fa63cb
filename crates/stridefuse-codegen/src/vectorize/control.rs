//! The control flow of a leaf, as data. A back end translates it one item at a time.
//!
//! A row runs the widest step that still fits, and then ends in one of three ways:
//!
//! | [`Tail`] | 21 elements, in vectors of 8 |
//! |---|---|
//! | `Masked` | 0..8, 8..16, then 16..24 with three lanes switched off |
//! | `Overlapping` | 0..8, 8..16, then 13..21 |
//! | `Elements` | 0..8, 8..16, then 16, 17, 18, 19 and 20 |

use super::schedule::{Coverage, Schedule, Step, Tail};

/// The name of a place to jump to. Listings show it.
pub(crate) type Label = &'static str;

/// One of the two loops around a row. Its number is its place in `counts` and `steps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outer {
    Rows = 1,
    Planes = 2,
}

/// The condition of a branch. `remaining` counts the elements of the row that are still to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Test {
    RemainingBelow(usize),
    RemainingAtLeast(usize),
    /// The whole row is shorter than this.
    RowBelow(usize),
    /// The elements done so far are no multiple of this power of two.
    DoneUneven(usize),
    /// The pointer of this access is no multiple of [`STREAM_ALIGNMENT`].
    Unaligned(usize),
}

/// What streaming stores need. Allocators align to 16 bytes, and seldom to more.
pub(crate) const STREAM_ALIGNMENT: usize = 16;

/// How far the pointers move along a row, and `remaining` with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Distance {
    Elements(usize),
    /// To where this many elements remain, which may be backwards.
    Leaving(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    Label(Label),
    /// The next label heads the hottest loop.
    Align,
    Jump(Label),
    Branch(Test, Label),
    /// Sets the loop's counter.
    Begin(Outer),
    /// Moves the pointers by the loop's steps, and jumps back unless its counter has run out.
    Repeat(Outer, Label),
    /// [`Vectorizer::start_row`](super::Vectorizer::start_row). The whole row remains.
    StartRow,
    /// [`Vectorizer::step`](super::Vectorizer::step). A fast one may exit to [`RARE`].
    Step(Step),
    /// Fetches what the leaf's hints pass over in this many elements.
    Prefetch(usize),
    Advance(Distance),
    /// [`Vectorizer::finish_row`](super::Vectorizer::finish_row).
    FinishRow,
    /// Orders streaming stores before the release that publishes them.
    Fence,
    /// What follows it seldom runs.
    Return,
}

/// Where a fast step goes when it meets a rare lane, having stored nothing.
pub(crate) const RARE: Label = "rare";

/// The whole function.
pub(crate) fn control_flow(schedule: &Schedule) -> Vec<Control> {
    use Control::*;
    let mut writer = Writer { schedule, items: Vec::with_capacity(64) };
    writer.add([Begin(Outer::Planes), Label("plane"), Begin(Outer::Rows), Label("row"), StartRow]);
    if schedule.leaf.is_serial {
        writer.elements();
    } else {
        writer.whole_vectors();
        writer.tail();
    }
    writer.add([Label("row_end"), FinishRow]);
    writer.add([Repeat(Outer::Rows, "row"), Repeat(Outer::Planes, "plane")]);
    writer.add(schedule.streams.then_some(Fence));
    writer.add([Return]);
    if schedule.has_rare {
        writer.rare();
    }
    writer.items
}

struct Writer<'a> {
    schedule: &'a Schedule<'a>,
    items: Vec<Control>,
}

/// A larger body is not worth compiling once more for the shortest tails.
const SMALL_BODY: usize = 100;

const IF_DONE: Control = Control::Branch(Test::RemainingBelow(1), "row_end");

impl Writer<'_> {
    fn add(&mut self, items: impl IntoIterator<Item = Control>) {
        self.items.extend(items);
    }

    /// At least one element remains before, and after unless the row has ended.
    fn whole_vectors(&mut self) {
        let schedule = self.schedule;
        let widest = schedule.widest_step();
        let single = schedule.single_step();
        self.add(schedule.has_rare.then_some(Control::Label("dispatch")));
        if schedule.streams {
            let unaligned = |access| Control::Branch(Test::Unaligned(access), "after_streaming");
            self.add(schedule.leaf.stores.iter().map(|store| unaligned(store.access)));
            self.step_loop(Step { streams: true, ..widest }, "streaming", "after_streaming");
        }
        if widest != single {
            self.step_loop(widest, "unrolled", "after_unrolled");
        }
        self.step_loop(single, "vector", "tail");
    }

    /// Repeats a step while enough elements remain.
    fn step_loop(&mut self, step: Step, head: Label, after: Label) {
        let elements = step.elements();
        let is_hottest = elements == self.schedule.widest_step().elements();
        self.add([Control::Branch(Test::RemainingBelow(elements), after)]);
        // The padding runs once a row, so only the hottest loop gets it.
        self.add(is_hottest.then_some(Control::Align));
        self.add([Control::Label(head), Control::Step(step), Control::Prefetch(elements)]);
        self.add([
            Control::Advance(Distance::Elements(elements)),
            Control::Branch(Test::RemainingAtLeast(elements), head),
            IF_DONE,
            Control::Label(after),
        ]);
    }

    /// Ends a row of which less than a vector remains.
    fn tail(&mut self) {
        use Control::{Advance, Branch, Jump, Label};
        let single = self.schedule.single_step();
        match self.schedule.tail {
            Tail::None => {}
            Tail::Masked => {
                let masked = Step { coverage: Coverage::Masked, ..single };
                // Some CPUs take twice as long over the widest registers. A fold stays with them,
                // as its accumulators are that wide.
                if self.schedule.leaf.folds.is_empty() && self.schedule.fast.len() <= SMALL_BODY {
                    let half = self.schedule.step_of(single.bytes / 2);
                    let half = Step { coverage: Coverage::Masked, ..half };
                    self.add([Branch(Test::RemainingAtLeast(half.lanes + 1), "wide_tail")]);
                    self.add([Control::Step(half), Jump("after_tail"), Label("wide_tail")]);
                }
                self.add([Control::Step(masked), Label("after_tail")]);
                self.add([Control::Prefetch(single.lanes), Advance(Distance::Leaving(0))]);
            }
            Tail::Overlapping | Tail::Elements => {
                if self.schedule.tail == Tail::Overlapping {
                    self.add([Branch(Test::RowBelow(single.lanes), "element")]);
                    self.add([Advance(Distance::Leaving(single.lanes)), Jump("vector")]);
                }
                self.elements();
            }
        }
    }

    /// Does the rest of a row one element at a time.
    fn elements(&mut self) {
        let single = self.schedule.single_step();
        let element = Step { coverage: Coverage::Element, fast: false, ..single };
        self.add([Control::Label("element"), Control::Step(element)]);
        self.add([Control::Advance(Distance::Elements(1))]);
        self.add([Control::Branch(Test::RemainingAtLeast(1), "element")]);
    }

    /// Does in full the vectors of a step that has exited, and goes back to the fast loops.
    fn rare(&mut self) {
        use Control::{Advance, Branch, Jump, Label};
        let widest = self.schedule.widest_step();
        let single = self.schedule.single_step();
        self.add([Label(RARE)]);
        let is_masked = self.schedule.tail == Tail::Masked;
        let coverage = if is_masked { Coverage::Masked } else { single.coverage };
        self.add([Control::Step(Step { coverage, fast: false, ..single })]);
        self.add(is_masked.then_some(Branch(Test::RemainingBelow(single.lanes), "after_tail")));
        self.add([Advance(Distance::Elements(single.elements())), IF_DONE]);
        // Where rare lanes are dense, a retry after each vector would waste a whole wide step.
        if widest != single {
            self.add([Branch(Test::RemainingBelow(single.lanes), "tail")]);
            self.add([Branch(Test::DoneUneven(widest.elements()), RARE)]);
        }
        self.add([Jump("dispatch")]);
    }
}
