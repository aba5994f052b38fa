//! The order in which usage is drawn from what a tenant has: credit for money, and allowances and
//! grants for counts. Whatever expires soonest goes first, and then whatever was added first.

use std::{
    collections::BTreeSet,
    ops::{Add, Sub},
};

use crate::Time;

/// Amounts that can be drawn from. Each is known by its number, in the order in which they came.
#[derive(Default)]
pub(crate) struct Pools<T> {
    pools: Vec<Pool<T>>,
    /// The expiry and the number of each pool that may have something left.
    order: BTreeSet<(Time, usize)>,
    /// What the period has drawn and not returned, oldest first.
    pub draws: Vec<(usize, T)>,
    /// The period's usage that nothing has paid for.
    pub unpaid: T,
}

struct Pool<T> {
    expires_at: Time,
    left: T,
}

impl<T: Copy + Ord + Default + Add<Output = T> + Sub<Output = T>> Pools<T> {
    /// Returns the new pool's number.
    pub fn add(&mut self, amount: T, expires_at: Time) -> usize {
        self.order.insert((expires_at, self.pools.len()));
        self.pools.push(Pool { expires_at, left: amount });
        self.pools.len() - 1
    }

    pub fn left_in(&self, pool: usize) -> T {
        self.pools[pool].left
    }

    /// What is left in all pools, less what is unpaid.
    pub fn balance(&self) -> T {
        let left = self.order.iter().fold(T::default(), |sum, (_, pool)| sum + self.left_in(*pool));
        left - self.unpaid
    }

    /// Takes up to `most` out of a pool, and returns how much that was.
    pub fn take(&mut self, pool: usize, most: T) -> T {
        let taken = most.min(self.left_in(pool));
        self.pools[pool].left = self.left_in(pool) - taken;
        taken
    }

    /// Takes `amount` out of a pool. What it lacks comes from its latest draws, which are then unpaid.
    /// Returns how much came from those, and how much was taken in all.
    pub fn reclaim(&mut self, pool: usize, amount: T) -> (T, T) {
        let (taken, mut undrawn) = (self.take(pool, amount), T::default());
        for (_, drawn) in self.draws.iter_mut().rev().filter(|(own, _)| *own == pool) {
            let share = (*drawn).min(amount - taken - undrawn);
            (*drawn, undrawn) = (*drawn - share, undrawn + share);
        }
        self.unpaid = self.unpaid + undrawn;
        (undrawn, taken + undrawn)
    }

    /// Makes a pool expire at this time at the latest.
    pub fn shorten(&mut self, pool: usize, expires_at: Time) {
        self.order.remove(&(self.pools[pool].expires_at, pool));
        self.pools[pool].expires_at = expires_at.min(self.pools[pool].expires_at);
        self.order.insert((self.pools[pool].expires_at, pool));
    }

    /// Empties the pools that have expired by `now`, and returns what each had left.
    pub fn expire(&mut self, now: Time) -> Vec<(usize, T)> {
        let expired: Vec<_> = self.order.extract_if(..=(now, usize::MAX), |_| true).collect();
        expired.into_iter().map(|(_, pool)| (pool, self.take(pool, self.left_in(pool)))).collect()
    }

    /// Follows a change of the period's usage from `before` to `after`, and then pays what is
    /// unpaid. Returns by how much each pool has changed.
    ///
    /// If usage falls, the unpaid part falls first, and then the latest draws go back to their
    /// pools, even to those that have expired.
    pub fn follow(&mut self, before: T, after: T) -> Vec<(usize, T)> {
        let (zero, mut changes) = (T::default(), Vec::new());
        let mut to_return = before - after - self.unpaid.max(zero);
        self.unpaid = self.unpaid + after - before;
        while to_return > zero
            && let Some((pool, drawn)) = self.draws.pop()
        {
            let returned = drawn.min(to_return);
            self.draws.extend((returned < drawn).then_some((pool, drawn - returned)));
            self.pools[pool].left = self.left_in(pool) + returned;
            self.order.insert((self.pools[pool].expires_at, pool));
            (to_return, self.unpaid) = (to_return - returned, self.unpaid + returned);
            changes.push((pool, returned));
        }
        while self.unpaid > zero
            && let Some(&(_, pool)) = self.order.first()
        {
            let drawn = self.take(pool, self.unpaid);
            self.unpaid = self.unpaid - drawn;
            if drawn > zero {
                self.draws.push((pool, drawn));
                changes.push((pool, zero - drawn));
            }
            if self.left_in(pool) == zero {
                self.order.pop_first();
            }
        }
        changes
    }

    /// What is drawn stays drawn, and what is unpaid is no longer the pools' concern.
    pub fn end_period(&mut self) {
        (self.draws, self.unpaid) = (Vec::new(), T::default());
    }
}
