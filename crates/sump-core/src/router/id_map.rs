//! A map whose keys are the router's own ids.
//!
//! The stages look an id up dozens of times for each call, so a look-up must be cheaper than
//! hashing. Ids are consecutive numbers, so the low bits of one name its slot in an array. The
//! few ids that outlive so many others that a newer one wants their slot move to a hash table.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// A map with more slots than this gives half of them back whenever fewer than an eighth are in use,
/// so that a burst does not cost memory for ever.
const SPARE_SLOTS: usize = 1024;

/// An id that is a number which sump counts up.
pub trait Numbered: Copy + Eq + Hash {
    fn number(self) -> u64;
}

/// Its order is arbitrary, but depends on no random seed, so the simulator's runs repeat.
pub struct IdMap<K, V> {
    /// Their number is a power of two, and never less than `len`.
    slots: Vec<Option<(K, V)>>,
    displaced: FxHashMap<K, V>,
    len: usize,
}

impl<K, V> Default for IdMap<K, V> {
    fn default() -> Self {
        Self { slots: Vec::new(), displaced: FxHashMap::default(), len: 0 }
    }
}

impl<K: Numbered, V> IdMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// While there are no slots, this is past their end.
    #[inline]
    fn slot_of(&self, id: K) -> usize {
        id.number() as usize & self.slots.len().wrapping_sub(1)
    }

    #[inline]
    pub fn get(&self, id: K) -> Option<&V> {
        match self.slots.get(self.slot_of(id))? {
            Some((found, value)) if *found == id => Some(value),
            _ if self.displaced.is_empty() => None,
            _ => get_displaced(&self.displaced, id),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, id: K) -> Option<&mut V> {
        let slot = self.slot_of(id);
        match self.slots.get_mut(slot)? {
            Some((found, value)) if *found == id => Some(value),
            _ if self.displaced.is_empty() => None,
            _ => get_displaced_mut(&mut self.displaced, id),
        }
    }

    pub fn contains(&self, id: K) -> bool {
        self.get(id).is_some()
    }

    /// Gives the value that it replaces.
    pub fn insert(&mut self, id: K, value: V) -> Option<V> {
        if let Some(old) = self.get_mut(id) {
            return Some(std::mem::replace(old, value));
        }
        self.add(id, value);
        None
    }

    #[inline]
    pub fn get_or_default(&mut self, id: K) -> &mut V
    where
        V: Default,
    {
        if !self.contains(id) {
            return self.add(id, V::default());
        }
        self.get_mut(id).expect("it was there a moment ago")
    }

    /// `id` must not be in the map.
    fn add(&mut self, id: K, value: V) -> &mut V {
        if self.len == self.slots.len() {
            self.resize((2 * self.len).max(2));
        }
        self.len += 1;
        self.place(id, value)
    }

    fn place(&mut self, id: K, value: V) -> &mut V {
        let slot = self.slot_of(id);
        if let Some((older, value)) = self.slots[slot].take() {
            self.displaced.insert(older, value);
        }
        &mut self.slots[slot].insert((id, value)).1
    }

    #[cold]
    fn resize(&mut self, slot_count: usize) {
        let new_slots = std::iter::repeat_with(|| None).take(slot_count).collect();
        let slots = std::mem::replace(&mut self.slots, new_slots);
        let displaced = std::mem::take(&mut self.displaced);
        for (id, value) in displaced.into_iter().chain(slots.into_iter().flatten()) {
            self.place(id, value);
        }
    }

    #[inline]
    pub fn remove(&mut self, id: K) -> Option<V> {
        self.get(id)?;
        if self.slots.len() > SPARE_SLOTS && self.len <= self.slots.len() / 8 {
            self.resize(self.slots.len() / 2);
        }
        self.len -= 1;
        let slot = self.slot_of(id);
        if self.slots[slot].as_ref().is_some_and(|(found, _)| *found == id) {
            self.slots[slot].take().map(|(_, value)| value)
        } else {
            self.displaced.remove(&id)
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        let in_slots = self.slots.iter().flatten().map(|(id, value)| (*id, value));
        in_slots.chain(self.displaced.iter().map(|(id, value)| (*id, value)))
    }

    pub fn keys(&self) -> impl Iterator<Item = K> {
        self.iter().map(|(id, _)| id)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.slots.iter_mut().flatten().map(|(_, value)| value).chain(self.displaced.values_mut())
    }
}

// These two stay out of line, so that each of the many look-ups is only a few instructions.

#[inline(never)]
fn get_displaced<K: Numbered, V>(displaced: &FxHashMap<K, V>, id: K) -> Option<&V> {
    displaced.get(&id)
}

#[inline(never)]
fn get_displaced_mut<K: Numbered, V>(displaced: &mut FxHashMap<K, V>, id: K) -> Option<&mut V> {
    displaced.get_mut(&id)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    impl Numbered for u64 {
        fn number(self) -> u64 {
            self
        }
    }

    #[test]
    fn it_acts_like_any_map_while_old_ids_outlive_many_new_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut model) = (IdMap::default(), BTreeMap::new());
        let mut most_displaced = 0;
        for newest in 0..3000_u64 {
            for _ in 0..3 {
                let reach = if random.u8(..10) == 0 { newest } else { newest.min(3) };
                let id = newest - random.u64(..=reach);
                assert_eq!(map.get(id), model.get(&id));
                match random.u8(..8) {
                    0 => assert_eq!(map.insert(id, newest), model.insert(id, newest)),
                    1 => assert_eq!(map.get_or_default(id), model.entry(id).or_default()),
                    2 => assert_eq!(map.get_mut(id), model.get_mut(&id)),
                    _ => assert_eq!(map.remove(id), model.remove(&id)),
                }
            }
            assert_eq!(map.len(), model.len());
            most_displaced = most_displaced.max(map.displaced.len());
        }
        assert!(most_displaced > 10, "{most_displaced}");
        map.values_mut().chain(model.values_mut()).for_each(|value| *value += 1);
        assert_eq!(map.iter().count(), model.len());
        assert_eq!(map.iter().map(|(id, value)| (id, *value)).collect::<BTreeMap<_, _>>(), model);
    }

    #[test]
    fn the_room_of_a_burst_is_given_back_although_one_id_stays() {
        let mut map = IdMap::default();
        (0..5000_u64).for_each(|id| _ = map.insert(id, ()));
        assert_eq!((1..5000).filter_map(|id| map.remove(id)).count(), 4999);
        assert!(map.contains(0));
        assert!(map.slots.len() <= SPARE_SLOTS);
    }
}
