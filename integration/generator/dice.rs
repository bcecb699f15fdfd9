//! Seeded choices.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

/// Rolls through a shared reference, so that nested choices can stand in one expression.
pub struct Dice(RefCell<Xoshiro256PlusPlus>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(Xoshiro256PlusPlus::seed_from_u64(seed)))
    }

    pub fn roll(&self, range: RangeInclusive<usize>) -> usize {
        self.0.borrow_mut().random_range(range)
    }

    pub fn percent(&self, chance: usize) -> bool {
        self.roll(1..=100) <= chance
    }

    pub fn pick<T: Clone>(&self, options: &[T]) -> T {
        self.try_pick(options).expect("there is something to pick")
    }

    pub fn try_pick<T: Clone>(&self, options: &[T]) -> Option<T> {
        options.choose(&mut *self.0.borrow_mut()).cloned()
    }

    pub fn shuffled<T>(&self, mut items: Vec<T>) -> Vec<T> {
        items.shuffle(&mut *self.0.borrow_mut());
        items
    }

    pub fn repeat<T>(&self, count: RangeInclusive<usize>, make: impl FnMut() -> T) -> Vec<T> {
        std::iter::repeat_with(make).take(self.roll(count)).collect()
    }
}
