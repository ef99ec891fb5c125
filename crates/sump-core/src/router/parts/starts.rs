//! The instances whose processes are being started, and those that wait for their turn.

use std::collections::VecDeque;

use crate::router::ids::InstanceId;

pub struct Starts {
    places: usize,
    holders: Vec<InstanceId>,
    waiting: VecDeque<InstanceId>,
}

impl Default for Starts {
    fn default() -> Self {
        Self { places: usize::MAX, holders: Vec::new(), waiting: VecDeque::new() }
    }
}

impl Starts {
    pub fn set_places(&mut self, places: usize) {
        self.places = places;
    }

    pub fn enqueue(&mut self, id: InstanceId) {
        if !self.is_waiting(id) {
            self.waiting.push_back(id);
        }
    }

    pub fn is_waiting(&self, id: InstanceId) -> bool {
        self.waiting.contains(&id)
    }

    /// Takes the instance whose turn it is out of the queue, if a place is free.
    pub fn next_in_turn(&mut self) -> Option<InstanceId> {
        self.waiting.pop_front_if(|_| self.holders.len() < self.places)
    }

    pub fn take_place(&mut self, id: InstanceId) {
        self.holders.push(id);
    }

    pub fn give_up_place(&mut self, id: InstanceId) {
        self.holders.retain(|holder| *holder != id);
    }

    pub fn entries(&self) -> usize {
        self.holders.len() + self.waiting.len()
    }
}
