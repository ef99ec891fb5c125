//! A map for ids that only rise, and are mostly removed in the same order.
//!
//! Every call passes through it. Unlike a tree, it allocates nothing once it has its size.

use std::collections::VecDeque;

use super::ids::WireId;

pub(super) struct Table<T> {
    /// Sorted by id. A value that is removed from the middle leaves a gap, so that no other moves.
    entries: VecDeque<(WireId, Option<T>)>,
    len: usize,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), len: 0 }
    }
}

impl<T> Table<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// `id` must be higher than all before it.
    pub fn push(&mut self, id: WireId, value: T) {
        debug_assert!(self.entries.back().is_none_or(|(last, _)| *last < id));
        if self.entries.len() > 2 * self.len {
            self.entries.retain(|(_, value)| value.is_some());
        }
        self.entries.push_back((id, Some(value)));
        self.len += 1;
    }

    /// Where `id` is, or else where it would be.
    fn position(&self, id: WireId) -> Result<usize, usize> {
        match self.entries.front() {
            Some((first, _)) if *first == id => Ok(0),
            Some((first, _)) if *first > id => Err(0),
            _ => self.entries.binary_search_by_key(&id, |(id, _)| *id),
        }
    }

    pub fn contains(&self, id: WireId) -> bool {
        self.get(id).is_some()
    }

    pub fn get(&self, id: WireId) -> Option<&T> {
        self.entries[self.position(id).ok()?].1.as_ref()
    }

    pub fn get_mut(&mut self, id: WireId) -> Option<&mut T> {
        let position = self.position(id).ok()?;
        self.entries[position].1.as_mut()
    }

    /// The first value whose id is higher than `id`.
    pub fn first_after(&mut self, id: WireId) -> Option<&mut T> {
        let start = self.position(id).map_or_else(|next| next, |position| position + 1);
        self.entries.range_mut(start..).find_map(|(_, value)| value.as_mut())
    }

    pub fn remove(&mut self, id: WireId) -> Option<T> {
        let position = self.position(id).ok()?;
        let value = self.entries[position].1.take()?;
        self.len -= 1;
        while self.entries.pop_front_if(|(_, value)| value.is_none()).is_some() {}
        while self.entries.pop_back_if(|(_, value)| value.is_none()).is_some() {}
        Some(value)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (WireId, &T)> {
        self.entries.iter().filter_map(|(id, value)| Some((*id, value.as_ref()?)))
    }

    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = (WireId, &mut T)> {
        self.entries.iter_mut().filter_map(|(id, value)| Some((*id, value.as_mut()?)))
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut T> {
        self.iter_mut().map(|(_, value)| value)
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.entries.into_iter().filter_map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::ids::Ids;
    use super::*;

    #[test]
    fn it_acts_like_a_sorted_map_and_its_gaps_are_bounded() {
        let (mut random, mut ids) = (fastrand::Rng::with_seed(1), Ids::default());
        let (mut table, mut model, mut given) = (Table::default(), BTreeMap::new(), Vec::new());
        for step in 0..3000 {
            given.push(ids.next_wire_id());
            if random.bool() {
                table.push(given[step], step);
                model.insert(given[step], step);
                assert!(table.entries.len() <= 2 * table.len());
            }
            for _ in 0..3 {
                let id = given[random.usize(step.saturating_sub(30)..=step)];
                let later = model.iter().find(|(later, _)| **later > id).map(|(_, value)| value);
                assert_eq!(table.first_after(id).as_deref(), later);
                assert_eq!(table.get(id), model.get(&id));
                assert_eq!(table.remove(id), model.remove(&id));
            }
            assert!(table.iter().eq(model.iter().map(|(id, value)| (*id, value))));
            assert_eq!(table.len(), model.len());
        }
    }
}
