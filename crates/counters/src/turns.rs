//! A queue in which tenants take turns, however much each has waiting.

use std::collections::VecDeque;

use foldhash::HashMap;
use kontingent_domain::TenantId;

pub(crate) struct Turns<T> {
    /// A tenant is here from its first item until one of its turns ends with no items left.
    waiting: HashMap<TenantId, VecDeque<T>>,
    /// The tenants that wait for their turn.
    order: VecDeque<TenantId>,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { waiting: HashMap::default(), order: VecDeque::new() }
    }
}

impl<T> Turns<T> {
    pub fn waiting_of(&self, tenant: TenantId) -> usize {
        self.waiting.get(&tenant).map_or(0, VecDeque::len)
    }

    /// Whether the tenant has items waiting, or is having its turn.
    pub fn has(&self, tenant: TenantId) -> bool {
        self.waiting.contains_key(&tenant)
    }

    pub fn push(&mut self, tenant: TenantId, item: T) {
        let items = self.waiting.entry(tenant).or_insert_with(|| {
            self.order.push_back(tenant);
            VecDeque::new()
        });
        items.push_back(item);
    }

    /// The next tenant, with its oldest items. It gets no other turn before `end`.
    pub fn begin(&mut self, limit: usize) -> Option<(TenantId, Vec<T>)> {
        let tenant = self.order.pop_front()?;
        let items = self.waiting.get_mut(&tenant)?;
        Some((tenant, items.drain(..limit.min(items.len())).collect()))
    }

    pub fn end(&mut self, tenant: TenantId) {
        if self.waiting_of(tenant) == 0 {
            self.waiting.remove(&tenant);
        } else {
            self.order.push_back(tenant);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_with_much_waiting_has_one_turn_at_a_time_and_then_goes_last() {
        let (mut turns, [busy, quiet]) = (Turns::default(), [1, 2].map(TenantId));
        (0..5).for_each(|item| turns.push(busy, item));
        assert_eq!(turns.begin(2), Some((busy, vec![0, 1])));
        assert_eq!(turns.begin(2), None);
        turns.push(quiet, 9);
        turns.end(busy);
        assert_eq!(turns.begin(2), Some((quiet, vec![9])));
        turns.end(quiet);
        assert_eq!(turns.begin(9), Some((busy, vec![2, 3, 4])));
        turns.end(busy);
        assert!(turns.begin(2).is_none() && turns.waiting.is_empty());
    }
}
