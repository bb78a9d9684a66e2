//! The state of a function while rows enter its frame at the end and leave it at the start.

use std::collections::VecDeque;

use brimful::Result;

use super::cursor::{Cursor, slot};
use crate::value::Exact;

/// Exact totals, from which a number can be taken again without a trace.
pub struct Totals {
    pub count: u64,
    sum: Exact,
    /// If they are asked for.
    pub squares: Option<Exact>,
    /// How many are positive infinities, and how many negative ones.
    infinities: [u64; 2],
}

impl Totals {
    pub fn new(has_squares: bool) -> Self {
        let zero = Exact::new(0, 0);
        Self { count: 0, squares: has_squares.then(|| zero.clone()), sum: zero, infinities: [0; 2] }
    }

    /// Adds a stored number `times`, which is 1 or -1.
    pub fn add(&mut self, number: &[u8], times: i64) {
        let number = Exact::load(number);
        self.count = self.count.wrapping_add_signed(times);
        if let Some(infinity) = number.infinity() {
            let count = &mut self.infinities[usize::from(infinity < 0.0)];
            return *count = count.wrapping_add_signed(times);
        }
        let term = if times < 0 { number.clone().times(Exact::new(-1, 0)) } else { number.clone() };
        self.squares = self.squares.take().map(|squares| squares.plus(term.clone().times(number)));
        self.sum = std::mem::replace(&mut self.sum, Exact::new(0, 0)).plus(term);
    }

    pub fn sum(&self) -> Option<Exact> {
        let infinities = self.infinities.iter().zip([1.0, -1.0]).filter(|(count, _)| **count > 0);
        (self.count > 0).then(|| infinities.map(|(_, sign)| Exact::infinite(sign)).fold(self.sum.clone(), Exact::plus))
    }
}

/// Which row of a frame is chosen.
#[derive(Clone, Copy)]
pub enum Choice {
    /// That with the lowest key in this slot.
    Least(usize),
    /// Counted from 1.
    Nth(usize),
    Last,
}

/// How a value is chosen.
#[derive(Clone, Copy)]
pub struct Rule {
    pub choice: Choice,
    pub value_slot: usize,
    pub skips_nulls: bool,
}

/// The rows that may yet be chosen, the best first. Each is later than those before it, and no better.
pub struct Candidates {
    rule: Rule,
    /// Each row's number and slots.
    rows: VecDeque<(u64, Vec<u8>)>,
    bytes: usize,
    most_bytes: usize,
    /// Whether later and worse rows were left out for want of room.
    is_cut: bool,
}

impl Candidates {
    /// It keeps the rows that the rule counts, and others while they take less than `most_bytes`.
    pub fn new(rule: Rule, most_bytes: usize) -> Self {
        Self { rule, rows: VecDeque::new(), bytes: 0, most_bytes, is_cut: false }
    }

    fn wanted(&self) -> usize {
        if let Choice::Nth(nth) = self.rule.choice { nth } else { 1 }
    }

    fn cost(slots: &[u8]) -> usize {
        slots.len() + 80
    }

    pub fn add(&mut self, index: u64, slots: &[u8]) {
        if self.rule.skips_nulls && slot(slots, self.rule.value_slot).is_none() {
            return;
        }
        let choice = self.rule.choice;
        let is_beaten = |(_, other): &mut (u64, Vec<u8>)| match choice {
            Choice::Least(key) => slot(slots, key) <= slot(other, key),
            Choice::Nth(_) => false,
            Choice::Last => true,
        };
        let mut buffer = Vec::new();
        while let Some((_, beaten)) = self.rows.pop_back_if(is_beaten) {
            self.bytes -= Self::cost(&beaten);
            self.is_cut = false;
            buffer = beaten;
        }
        self.is_cut |= self.rows.len() >= self.wanted() && self.bytes >= self.most_bytes;
        if !self.is_cut {
            slots.clone_into(&mut buffer);
            self.bytes += Self::cost(slots);
            self.rows.push_back((index, buffer));
        }
    }

    pub fn remove(&mut self, index: u64) {
        if let Some((_, slots)) = self.rows.pop_front_if(|(own, _)| *own == index) {
            self.bytes -= Self::cost(&slots);
        }
    }

    /// The chosen value of the frame from `start` up to `end`, which is read again if too few rows are left.
    pub fn value(&mut self, start: Option<&Cursor<'_>>, end: u64) -> Result<Option<&[u8]>> {
        if let Some(start) = start.filter(|_| self.is_cut && self.rows.len() < self.wanted()) {
            *self = Self::new(self.rule, self.most_bytes);
            let mut cursor = start.clone();
            while cursor.index < end && !(self.is_cut && matches!(self.rule.choice, Choice::Nth(_))) {
                self.add(cursor.index, &cursor.slots);
                cursor.advance()?;
            }
        }
        Ok(self.rows.get(self.wanted() - 1).and_then(|(_, slots)| slot(slots, self.rule.value_slot)))
    }
}
