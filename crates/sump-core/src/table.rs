//! A sorted map for ids that mostly come in rising order, and are mostly removed in the same order.
//!
//! Every call passes through several of these. Unlike a tree, it allocates nothing once it has its
//! size, and is small while it has few entries.

use std::collections::VecDeque;

/// How many entries a table keeps room for after [`Table::shrink_if_empty`].
const SPARE_ENTRIES: usize = 16;

pub struct Table<K, T> {
    /// Sorted by id. A value that is removed from the middle leaves a gap, so that no other moves.
    entries: VecDeque<(K, Option<T>)>,
    len: usize,
}

impl<K, T> Default for Table<K, T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), len: 0 }
    }
}

impl<K: Copy + Ord, T> Table<K, T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// `id` must not be in the table. It is quickest if `id` is the highest, or was just removed.
    pub fn insert(&mut self, id: K, value: T) {
        debug_assert!(!self.contains(id));
        if self.entries.back().is_none_or(|(last, _)| *last < id) {
            if self.entries.len() > 2 * self.len {
                self.entries.retain(|(_, value)| value.is_some());
            }
            if self.entries.capacity() == 0 {
                // Most clients never have a second call at the same time.
                self.entries.reserve_exact(1);
            }
            self.entries.push_back((id, Some(value)));
        } else {
            match self.position(id) {
                Ok(gap) => self.entries[gap].1 = Some(value),
                Err(position) => self.entries.insert(position, (id, Some(value))),
            }
        }
        self.len += 1;
    }

    /// Gives back the room that a burst needed, so that an idle connection stays cheap.
    pub fn shrink_if_empty(&mut self) {
        if self.is_empty() {
            self.entries.shrink_to(SPARE_ENTRIES);
        }
    }

    /// Where `id` is, or else where it would be.
    fn position(&self, id: K) -> Result<usize, usize> {
        match self.entries.front() {
            Some((first, _)) if *first == id => Ok(0),
            Some((first, _)) if *first > id => Err(0),
            _ => self.entries.binary_search_by_key(&id, |(id, _)| *id),
        }
    }

    pub fn contains(&self, id: K) -> bool {
        self.get(id).is_some()
    }

    pub fn get(&self, id: K) -> Option<&T> {
        self.entries[self.position(id).ok()?].1.as_ref()
    }

    pub fn get_mut(&mut self, id: K) -> Option<&mut T> {
        let position = self.position(id).ok()?;
        self.entries[position].1.as_mut()
    }

    /// The first value whose id is higher than `id`.
    pub fn first_after(&mut self, id: K) -> Option<&mut T> {
        let start = self.position(id).map_or_else(|next| next, |position| position + 1);
        self.entries.range_mut(start..).find_map(|(_, value)| value.as_mut())
    }

    pub fn remove(&mut self, id: K) -> Option<T> {
        let position = self.position(id).ok()?;
        let value = self.entries[position].1.take();
        self.len -= usize::from(value.is_some());
        // `pop_front_if` would copy each gap, which is as large as a value.
        let is_gap = |(_, value): &(K, Option<T>)| value.is_none();
        while self.entries.front().is_some_and(is_gap) {
            self.entries.pop_front();
        }
        while self.entries.back().is_some_and(is_gap) {
            self.entries.pop_back();
        }
        value
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (K, &T)> {
        self.entries.iter().filter_map(|(id, value)| Some((*id, value.as_ref()?)))
    }

    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = (K, &mut T)> {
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

    use super::*;

    #[test]
    fn it_acts_like_a_sorted_map_and_its_gaps_are_bounded() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut model) = (Table::default(), BTreeMap::new());
        for newest in 0..3000_usize {
            if random.bool() {
                table.insert(newest, newest);
                model.insert(newest, newest);
                assert!(table.entries.len() <= 2 * table.len());
            }
            for _ in 0..3 {
                let id = random.usize(newest.saturating_sub(30)..=newest);
                let later = model.range(id + 1..).next().map(|(_, value)| value);
                assert_eq!(table.first_after(id).as_deref(), later);
                assert_eq!(table.get(id), model.get(&id));
                assert_eq!(table.remove(id), model.remove(&id));
                if random.u8(..8) == 0 {
                    table.insert(id, newest);
                    model.insert(id, newest);
                }
            }
            assert!(table.iter().eq(model.iter().map(|(id, value)| (*id, value))));
            assert_eq!(table.len(), model.len());
        }
    }

    #[test]
    fn the_room_of_a_burst_is_given_back() {
        let mut table = Table::default();
        (0..1000).for_each(|id| table.insert(id, ()));
        for id in 0..1000 {
            table.remove(id);
            table.shrink_if_empty();
        }
        assert!(table.entries.capacity() <= SPARE_ENTRIES);
    }
}
