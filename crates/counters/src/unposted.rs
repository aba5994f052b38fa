//! This process's segments in memory, from their first call until they are posted to the ledger.
//!
//! Segments are posted strictly in order. That matters when a call fails: Redis's copy of its
//! segment may hold admissions that we never heard of, and posting the segment from memory
//! overrides that copy. Whatever is recorded in place of the failed call can go into the current
//! segment, because that is never posted first.

use std::{collections::VecDeque, sync::Arc};

use kontingent_domain::{Duration, Time};
use kontingent_ledger::{
    SegmentContents,
    segments::SegmentName,
    totals::{FilterIndex, Unposted, UsageFilter},
};
use kontingent_store::Clock;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    msgpack::pack,
    redis_keys::{RedisKeys, segment_label},
};

/// How long a segment stays open while the ledger keeps up.
const SHORT_SEGMENT: Duration = Duration::SECOND;
/// With more segments than this unposted, the ledger counts as behind.
const MAX_BACKLOG: usize = 3;
/// How many lines may be unposted in all.
const MAX_LINES: usize = 2_000_000;
/// How many of them may be idempotent checks and reservations, which cannot be added up.
const MAX_ENTRIES_WITH_ID: usize = 500_000;
/// A long segment's copy in Redis is compacted to sums once it has this many entries more than
/// twice its lines.
const COMPACTION_SLACK: usize = 2000;

/// The two parts of a segment's contents: what Redis has a copy of, and what it has not.
const COPIED: usize = 0;
const MEMORY_ONLY: usize = 1;

pub(crate) struct UnpostedSegments {
    /// A random id, which is part of its segments' names. A process has one for each region.
    pub writer: i64,
    clock: Clock,
    lane_count: usize,
    /// The longest that a call can be in flight.
    deadline: Duration,
    inner: Mutex<Inner>,
    call_ended: Notify,
}

#[derive(Default)]
struct Inner {
    next_serial: i64,
    segments: VecDeque<Segment>,
}

#[derive(Clone)]
pub(crate) struct Segment {
    pub name: SegmentName,
    /// Indexed by `COPIED` and `MEMORY_ONLY`.
    pub contents: Arc<[SegmentContents; 2]>,
    /// For each lane in which Redis may have a copy, how many entries that has.
    pub copies: Vec<Option<usize>>,
    pub opened_at: Time,
    pub closed: bool,
    label: Arc<str>,
    closes_at: Time,
    /// A long segment is opened while the ledger is down or behind. It stays open until the
    /// quarter-hour ends, so that memory grows with distinct lines and not with traffic.
    is_long: bool,
    calls_in_flight: usize,
}

/// One call's permission to write to a segment. The segment is not posted until `end_call` has
/// taken this back.
pub(crate) struct SegmentWriter {
    serial: i64,
    pub lane: usize,
    pub label: Arc<str>,
    pub abandoned_at: Time,
    pub is_long: bool,
    /// If present, the call replaces Redis's copy so far with this.
    pub compacted: Option<Vec<u8>>,
}

impl Segment {
    pub fn copied_contents(&mut self) -> &mut SegmentContents {
        &mut Arc::make_mut(&mut self.contents)[COPIED]
    }

    /// Notes that Redis may have a copy in this lane, and that it has grown by `entries`.
    pub fn note_copy(&mut self, lane: usize, entries: usize) {
        *self.copies[lane].get_or_insert(0) += entries;
    }

    /// Whether there is any usage to post, or a copy in Redis to override.
    pub fn needs_posting(&self) -> bool {
        self.copies.iter().any(Option::is_some)
            || !self.contents.iter().all(SegmentContents::is_empty)
    }

    /// Whether the lane's copy in Redis has grown much longer than its sums.
    fn is_due_for_compaction(&self, lane: usize) -> bool {
        let most = COMPACTION_SLACK + 2 * self.contents[COPIED].entry_count();
        self.is_long && self.copies[lane].is_some_and(|entries| entries > most)
    }

    /// The lane's usage as sums, if that is due.
    fn compact(&mut self, lane: usize, redis_keys: &RedisKeys) -> Option<Vec<u8>> {
        if !self.is_due_for_compaction(lane) {
            return None;
        }
        let (copied, lane_count) = (&self.contents[COPIED], self.copies.len());
        let in_lane = copied.entries().filter(|entry| {
            redis_keys.partition(entry.usage().account.tenant) % lane_count == lane
        });
        let in_lane: Vec<_> = in_lane.map(|entry| pack(&entry)).collect();
        self.copies[lane] = Some(in_lane.len());
        Some(in_lane.concat())
    }
}

impl UnpostedSegments {
    pub fn new(clock: Clock, lane_count: usize, deadline: Duration) -> Self {
        let writer = rand::random_range(1..i64::MAX);
        Self {
            writer,
            clock,
            lane_count,
            deadline,
            inner: Mutex::default(),
            call_ended: Notify::new(),
        }
    }

    /// The open segment. Opens a new one if that cannot take a write until `write_until`.
    fn current<'a>(
        &self,
        inner: &'a mut Inner,
        write_until: Time,
        ledger_is_down: bool,
    ) -> &'a mut Segment {
        let now = self.clock.real();
        let is_open = |segment: &Segment| {
            let has_time = now < segment.closes_at && write_until <= segment.name.end;
            !segment.closed && has_time && (segment.is_long || !ledger_is_down)
        };
        if !inner.segments.back().is_some_and(is_open) {
            inner.segments.back_mut().into_iter().for_each(|segment| segment.closed = true);
            let is_long = ledger_is_down || inner.segments.len() > MAX_BACKLOG;
            let closes_at = if is_long {
                now.floor(Duration::QUARTER_HOUR) + Duration::QUARTER_HOUR
            } else {
                now + SHORT_SEGMENT
            };
            inner.next_serial += 1;
            let end = write_until.max(closes_at + self.deadline);
            let name = SegmentName { writer: self.writer, serial: inner.next_serial, end };
            inner.segments.push_back(Segment {
                name,
                contents: Arc::default(),
                copies: vec![None; self.lane_count],
                opened_at: now,
                closed: false,
                label: segment_label(name).into(),
                closes_at,
                is_long,
                calls_in_flight: 0,
            });
        }
        inner.segments.back_mut().expect("there is one now")
    }

    pub fn begin_call(
        &self,
        lane: usize,
        deadline: Time,
        ledger_is_down: bool,
        redis_keys: &RedisKeys,
    ) -> SegmentWriter {
        let mut inner = self.inner.lock();
        let segment = self.current(&mut inner, deadline, ledger_is_down);
        segment.calls_in_flight += 1;
        SegmentWriter {
            serial: segment.name.serial,
            lane,
            label: segment.label.clone(),
            abandoned_at: segment.name.end.min(if segment.is_long {
                deadline + SHORT_SEGMENT
            } else {
                Time::END
            }),
            is_long: segment.is_long,
            compacted: segment.compact(lane, redis_keys),
        }
    }

    pub fn end_call(&self, writer: SegmentWriter, write: impl FnOnce(&mut Segment)) {
        let mut inner = self.inner.lock();
        if let Some(segment) =
            inner.segments.iter_mut().rfind(|segment| segment.name.serial == writer.serial)
        {
            write(segment);
            segment.calls_in_flight -= 1;
            if segment.closed {
                self.call_ended.notify_waiters();
            }
        }
    }

    /// Records something that Redis has no copy of.
    pub fn record_in_memory(&self, ledger_is_down: bool, write: impl FnOnce(&mut SegmentContents)) {
        let mut inner = self.inner.lock();
        let segment = self.current(&mut inner, Time::EPOCH, ledger_is_down);
        write(&mut Arc::make_mut(&mut segment.contents)[MEMORY_ONLY]);
    }

    /// Closes the open segment if it is due, or if `at_once`. Returns all closed segments, as soon
    /// as their last call has returned.
    pub async fn closed(&self, at_once: bool, ledger_is_down: bool) -> Vec<Segment> {
        let last = {
            let mut inner = self.inner.lock();
            if let Some(segment) = inner.segments.back_mut() {
                segment.closed |= at_once
                    || segment.closes_at <= self.clock.real()
                    || segment.is_long && !ledger_is_down;
            }
            inner
                .segments
                .iter()
                .rfind(|segment| segment.closed)
                .map_or(0, |segment| segment.name.serial)
        };
        loop {
            let call_ended = self.call_ended.notified();
            {
                let inner = self.inner.lock();
                let closed =
                    inner.segments.iter().take_while(|segment| segment.name.serial <= last);
                if closed.clone().all(|segment| segment.calls_in_flight == 0) {
                    return closed.cloned().collect();
                }
            }
            call_ended.await;
        }
    }

    /// The lane's next call would then compact Redis's copy from memory, so all earlier calls must be
    /// recorded first.
    pub fn is_due_for_compaction(&self, lane: usize) -> bool {
        self.inner.lock().segments.back().is_some_and(|segment| segment.is_due_for_compaction(lane))
    }

    pub fn forget_up_to(&self, serial: i64) {
        self.inner.lock().segments.retain(|segment| segment.name.serial > serial);
    }

    /// Whether there may be unposted usage that one of the filters counts.
    pub fn has_usage_for(&self, filters: &[UsageFilter]) -> bool {
        let (index, inner) = (FilterIndex::new(filters), self.inner.lock());
        let mut all = inner
            .segments
            .iter()
            .flat_map(|segment| segment.contents.iter())
            .flat_map(SegmentContents::accounts);
        all.any(|account| index.matching(account).next().is_some())
    }

    /// What the unposted checks add to each filter's ledger total.
    pub fn totals(&self, filters: &[UsageFilter]) -> Unposted {
        let (index, inner) = (FilterIndex::new(filters), self.inner.lock());
        let sums = |segment: &Segment| {
            let mut sums = vec![0_i64; filters.len()];
            for (account, at, item) in
                segment.contents.iter().flat_map(SegmentContents::checked_items)
            {
                for (position, filter) in index.matching(account) {
                    sums[position] = sums[position].saturating_add(filter.count(account, at, item));
                }
            }
            (segment.name.serial, sums)
        };
        Unposted { writer: self.writer, segments: inner.segments.iter().map(sums).collect() }
    }

    /// Whether there is room for more usage at all, and whether there is for an entry with an id.
    pub fn room(&self) -> (bool, bool) {
        let inner = self.inner.lock();
        let all = || inner.segments.iter().flat_map(|segment| segment.contents.iter());
        let has_room = all().map(SegmentContents::entry_count).sum::<usize>() < MAX_LINES;
        (
            has_room,
            has_room
                && all().map(SegmentContents::count_with_id).sum::<usize>() < MAX_ENTRIES_WITH_ID,
        )
    }

    /// When the oldest usage that is not in the ledger was admitted, at the earliest.
    pub fn oldest(&self) -> Option<Time> {
        self.inner
            .lock()
            .segments
            .iter()
            .find(|segment| segment.needs_posting())
            .map(|segment| segment.opened_at)
    }
}
