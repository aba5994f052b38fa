//! This process's segments, from their first call until they are in the ledger.
//!
//! They are posted strictly in order. So when a call fails, whatever is booked in its place can go
//! into the current segment: the name that replaces the call's own copy is never posted later.

use std::{collections::VecDeque, sync::Arc};

use kontingent_domain::{Duration, Time};
use kontingent_ledger::{
    SegmentContents,
    segments::SegmentName,
    totals::{Filter, FilterIndex, Unposted},
};
use kontingent_store::Clock;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::redis_keys::{Names, segment_label};

/// How long a segment is open while the ledger is there.
const SHORT: Duration = Duration::SECOND;
/// What may wait for the ledger, in all and of the entries that cannot be added up.
const MAX_LINES: usize = 2_000_000;
const MAX_NAMED: usize = 500_000;
/// A long segment's copy in Redis is rewritten as sums when it has this many entries to spare.
const SLACK: usize = 2000;

pub(crate) struct Journal {
    pub writer: i64,
    clock: Clock,
    lanes: usize,
    /// The longest that a call can be on its way.
    deadline: Duration,
    book: Mutex<Book>,
    call_ended: Notify,
}

#[derive(Default)]
struct Book {
    next_serial: i64,
    pages: VecDeque<Page>,
}

/// One segment.
#[derive(Clone)]
pub(crate) struct Page {
    pub name: SegmentName,
    /// What Redis has a copy of, and what it has not.
    pub contents: Arc<[SegmentContents; 2]>,
    /// For each lane in which Redis may have a copy, how many entries that has.
    pub copies: Vec<Option<usize>>,
    pub opened_at: Time,
    pub closed: bool,
    label: Arc<str>,
    closes_at: Time,
    /// Opened while the ledger was away, to last until the quarter-hour ends.
    is_long: bool,
    calls: usize,
}

/// A call's right to write to a segment.
pub(crate) struct Pen {
    serial: i64,
    pub lane: usize,
    pub label: Arc<str>,
    pub abandoned_at: Time,
    pub is_long: bool,
    /// What the call is to put in place of the copy so far.
    pub rewrite: Option<Vec<u8>>,
}

impl Page {
    pub fn copied(&mut self) -> &mut SegmentContents {
        &mut Arc::make_mut(&mut self.contents)[0]
    }

    pub fn note_copy(&mut self, lane: usize, entries: usize) {
        *self.copies[lane].get_or_insert(0) += entries;
    }

    /// Whether there is anything to post, or a copy to overrule.
    pub fn matters(&self) -> bool {
        self.copies.iter().any(Option::is_some)
            || !self.contents.iter().all(SegmentContents::is_empty)
    }

    /// The sums of one lane, if its copy has grown well beyond them.
    fn rewrite(&mut self, lane: usize, names: &Names) -> Option<Vec<u8>> {
        let (copied, lanes) = (&self.contents[0], self.copies.len());
        let copy = self.copies[lane]
            .as_mut()
            .filter(|entries| self.is_long && **entries > SLACK + 2 * copied.lines())?;
        let own = copied
            .entries()
            .filter(|entry| names.partition(entry.usage().account.tenant) % lanes == lane);
        let own: Vec<_> = own.map(|entry| crate::pack(&entry)).collect();
        *copy = own.len();
        Some(own.concat())
    }
}

impl Journal {
    pub fn new(clock: Clock, lanes: usize, deadline: Duration) -> Self {
        let writer = rand::random_range(1..i64::MAX);
        Self { writer, clock, lanes, deadline, book: Mutex::default(), call_ended: Notify::new() }
    }

    fn current<'a>(
        &self,
        book: &'a mut Book,
        write_until: Time,
        ledger_is_down: bool,
    ) -> &'a mut Page {
        let now = self.clock.real();
        let is_open = |page: &Page| {
            let has_time = now < page.closes_at && write_until <= page.name.end;
            !page.closed && has_time && (page.is_long || !ledger_is_down)
        };
        if !book.pages.back().is_some_and(is_open) {
            book.pages.back_mut().into_iter().for_each(|page| page.closed = true);
            // A ledger that falls behind is treated as one that is away.
            let is_long = ledger_is_down || book.pages.len() > 3;
            let closes_at = if is_long {
                now.floor(Duration::QUARTER_HOUR) + Duration::QUARTER_HOUR
            } else {
                now + SHORT
            };
            book.next_serial += 1;
            let end = write_until.max(closes_at + self.deadline);
            let name = SegmentName { writer: self.writer, serial: book.next_serial, end };
            book.pages.push_back(Page {
                name,
                contents: Arc::default(),
                copies: vec![None; self.lanes],
                opened_at: now,
                closed: false,
                label: segment_label(name).into(),
                closes_at,
                is_long,
                calls: 0,
            });
        }
        book.pages.back_mut().expect("there is one now")
    }

    pub fn begin_call(
        &self,
        lane: usize,
        deadline: Time,
        ledger_is_down: bool,
        names: &Names,
    ) -> Pen {
        let mut book = self.book.lock();
        let page = self.current(&mut book, deadline, ledger_is_down);
        page.calls += 1;
        Pen {
            serial: page.name.serial,
            lane,
            label: page.label.clone(),
            abandoned_at: page.name.end.min(if page.is_long {
                deadline + SHORT
            } else {
                Time::END
            }),
            is_long: page.is_long,
            rewrite: page.rewrite(lane, names),
        }
    }

    pub fn end_call(&self, pen: Pen, write: impl FnOnce(&mut Page)) {
        let mut book = self.book.lock();
        if let Some(page) = book.pages.iter_mut().rfind(|page| page.name.serial == pen.serial) {
            write(page);
            page.calls -= 1;
            if page.closed {
                self.call_ended.notify_waiters();
            }
        }
    }

    /// Books what Redis has no copy of.
    pub fn write(&self, ledger_is_down: bool, write: impl FnOnce(&mut SegmentContents)) {
        let mut book = self.book.lock();
        let page = self.current(&mut book, Time::EPOCH, ledger_is_down);
        write(&mut Arc::make_mut(&mut page.contents)[1]);
    }

    /// Closes the open segment if it is due or `at_once`, and returns all that are closed, as soon
    /// as their last call has returned.
    pub async fn closed(&self, at_once: bool, ledger_is_down: bool) -> Vec<Page> {
        let last = {
            let mut book = self.book.lock();
            if let Some(page) = book.pages.back_mut() {
                page.closed |= at_once
                    || page.closes_at <= self.clock.real()
                    || page.is_long && !ledger_is_down;
            }
            book.pages.iter().rfind(|page| page.closed).map_or(0, |page| page.name.serial)
        };
        loop {
            let call_ended = self.call_ended.notified();
            {
                let book = self.book.lock();
                let closed = book.pages.iter().take_while(|page| page.name.serial <= last);
                if closed.clone().all(|page| page.calls == 0) {
                    return closed.cloned().collect();
                }
            }
            call_ended.await;
        }
    }

    /// Whether a call may rewrite the open segment from memory, which must then have all before it.
    pub fn is_long(&self) -> bool {
        self.book.lock().pages.back().is_some_and(|page| page.is_long)
    }

    pub fn forget_up_to(&self, serial: i64) {
        self.book.lock().pages.retain(|page| page.name.serial > serial);
    }

    /// Whether it may hold usage that one of the filters counts.
    pub fn has_usage_for(&self, filters: &[Filter]) -> bool {
        let (index, book) = (FilterIndex::new(filters), self.book.lock());
        let mut all = book
            .pages
            .iter()
            .flat_map(|page| page.contents.iter())
            .flat_map(SegmentContents::accounts);
        all.any(|account| index.about(account).next().is_some())
    }

    /// What its checks add to each of the filters.
    pub fn unposted(&self, filters: &[Filter]) -> Unposted {
        let (index, book) = (FilterIndex::new(filters), self.book.lock());
        let sums = |page: &Page| {
            let mut sums = vec![0_i64; filters.len()];
            for (account, at, item) in page.contents.iter().flat_map(SegmentContents::checked_items)
            {
                for (position, filter) in index.about(account) {
                    if (filter.starts_at..filter.ends_at).contains(&at)
                        && filter.counts(account.subscription, item.operation)
                    {
                        sums[position] =
                            sums[position].saturating_add(item.amount.get(filter.counts));
                    }
                }
            }
            (page.name.serial, sums)
        };
        Unposted { writer: self.writer, segments: book.pages.iter().map(sums).collect() }
    }

    /// Whether another plain check fits, and whether one that is named by an id does.
    pub fn room(&self) -> (bool, bool) {
        let book = self.book.lock();
        let all = || book.pages.iter().flat_map(|page| page.contents.iter());
        let plain = all().map(SegmentContents::lines).sum::<usize>() < MAX_LINES;
        (plain, plain && all().map(SegmentContents::named).sum::<usize>() < MAX_NAMED)
    }

    /// When the oldest usage that is not in the ledger was admitted, at the earliest.
    pub fn oldest(&self) -> Option<Time> {
        self.book.lock().pages.iter().find(|page| page.matters()).map(|page| page.opened_at)
    }
}
