//! A table as a command sees it: columns to name, first rows to judge them by, and rows that are not yet read.

use std::cell::RefCell;
use std::sync::Arc;

use brimful::table::{Cell, Column, Columns, Row, RowBuf, RowBuilder, Table, WriteOptions, json_member};
use brimful::{Error, Rdd, Result};

use crate::projection::{Needed, Projection};
use crate::value::{Conventions, Field, Modifiers, Test};

/// Makes the rows, given the columns that are needed.
type MakeRows = dyn Fn(&[usize]) -> Rdd<Row>;

/// The same for the first rows.
type FirstRows = dyn Fn(&[usize]) -> Result<Vec<RowBuf>>;

pub struct Sheet {
    pub columns: Columns,
    first_rows: Box<FirstRows>,
    pub conventions: Arc<Conventions>,
    pub style: WriteOptions,
    /// Members of nested JSON that have been named. They are numbered after the columns.
    members: RefCell<Vec<Member>>,
    pub tests: Vec<Test>,
    rows: Box<MakeRows>,
}

#[derive(Clone, PartialEq)]
struct Member {
    name: String,
    column: usize,
    path: Vec<String>,
}

impl Member {
    fn append(&self, row: &Row, builder: &mut RowBuilder) -> Result<bool> {
        json_member(row.cell(self.column), &self.path, builder)
    }
}

/// Reads comma-separated lists. A comma may also be part of a name, so an item that fails is tried with the next.
pub fn parse_list<T>(lists: &[String], mut parse: impl FnMut(&str) -> Result<T>) -> Result<Vec<T>> {
    let mut items = Vec::new();
    for list in lists {
        let mut parts = &Vec::from_iter(list.split(','))[..];
        while let Some(first) = parts.first() {
            let (len, item) = parse(first).map(|item| (1, item)).or_else(|error| {
                (2..=parts.len().min(8)).find_map(|len| Some((len, parse(&parts[..len].join(",")).ok()?))).ok_or(error)
            })?;
            items.push(item);
            parts = &parts[len..];
        }
    }
    Ok(items)
}

impl Sheet {
    pub fn new(
        columns: Columns,
        first_rows: impl Fn(&[usize]) -> Result<Vec<RowBuf>> + 'static,
        conventions: Arc<Conventions>,
        style: WriteOptions,
        rows: impl Fn(&[usize]) -> Rdd<Row> + 'static,
    ) -> Self {
        Self {
            columns,
            first_rows: Box::new(first_rows),
            conventions,
            style,
            members: RefCell::default(),
            tests: Vec::new(),
            rows: Box::new(rows),
        }
    }

    /// A table that a command has made from this one. Each column has the cells of one of these, or is computed.
    pub fn derived(self, Table { columns, rows }: Table, sources: Vec<Option<usize>>) -> Self {
        let (conventions, style) = (self.conventions.clone(), self.style);
        let first_rows = move |needed: &[usize]| {
            self.first_rows(&Vec::from_iter(
                sources.iter().enumerate().map(|(i, it)| it.filter(|_| needed.contains(&i))),
            ))
        };
        Self::new(columns, first_rows, conventions, style, move |_| rows.clone())
    }

    /// The column with this name or position, or the member of nested JSON with this path.
    pub fn find(&self, name: &str) -> Result<usize> {
        // An empty file has no rows either, so any column is as good as there.
        if self.columns.is_empty() {
            return Ok(self.add(Member { name: name.into(), column: usize::MAX, path: Vec::new() }));
        }
        self.columns.find(name).or_else(|unknown| {
            for (dot, _) in name.rmatch_indices('.') {
                let [column] = self.columns.named(&name[..dot])[..] else { continue };
                let member =
                    Member { name: name.into(), column, path: name[dot + 1..].split('.').map(Into::into).collect() };
                if self.has(&member)? {
                    return Ok(self.add(member));
                }
            }
            Err(unknown)
        })
    }

    fn has(&self, member: &Member) -> Result<bool> {
        let (column, member) = (member.column, member.clone());
        let has = move |row: &Row| member.append(row, &mut RowBuilder::default()).unwrap_or(true);
        if (self.first_rows)(&[column])?.iter().any(|row| has(row)) {
            return Ok(true);
        }
        Ok(!self.columns[column].is_text && !(self.rows)(&[column]).filter(has).take(1)?.is_empty())
    }

    fn add(&self, member: Member) -> usize {
        let mut members = self.members.borrow_mut();
        if !members.contains(&member) {
            members.push(member.clone());
        }
        self.columns.len() + members.iter().take_while(|other| **other != member).count()
    }

    pub fn column(&self, index: usize) -> Column {
        let member = || Column::typed(&self.members.borrow()[index - self.columns.len()].name);
        self.columns.get(index).cloned().unwrap_or_else(member)
    }

    /// The first rows, with only these columns. A `None` is a column of nulls.
    pub fn first_rows(&self, columns: &[Option<usize>]) -> Result<Vec<RowBuf>> {
        let (members, mut builder) = (self.members.borrow(), RowBuilder::default());
        let member = |column: usize| column.checked_sub(self.columns.len()).map(|member| &members[member]);
        let needed =
            Vec::from_iter(columns.iter().flatten().map(|&column| member(column).map_or(column, |it| it.column)));
        let chosen = |row: &RowBuf| {
            for &column in columns {
                match column.map(|column| (column, member(column))) {
                    Some((column, None)) => builder.push(row.cell(column)),
                    Some((_, Some(member))) if member.append(row, &mut builder).is_ok() => {}
                    _ => builder.push(Cell::NULL),
                }
            }
            builder.finish().to_owned()
        };
        Ok(if needed.is_empty() { Vec::new() } else { (self.first_rows)(&needed)?.iter().map(chosen).collect() })
    }

    /// A column, with modifiers such as `:desc` after its name.
    pub fn field(&self, spec: &str) -> Result<Field> {
        let (mut name, mut modifiers) = (spec, Modifiers::default());
        while self.columns.named(name).is_empty()
            && let Some((before, last)) = name.rsplit_once(':')
        {
            if modifiers.add(last) {
                name = before;
            } else if self.columns.find(before).is_ok() {
                return Err(Error::setting(format!("{last:?} in {spec:?} is none of {}", Modifiers::NAMES)));
            } else {
                break;
            }
        }
        self.field_at(self.find(name)?, modifiers)
    }

    pub fn field_at(&self, index: usize, modifiers: Modifiers) -> Result<Field> {
        let first_rows = self.first_rows(&[Some(index)])?;
        let cells = Vec::from_iter(first_rows.iter().map(|row| row.cell(0)));
        Ok(Field::new(index, self.column(index), modifiers, &cells, &self.conventions))
    }

    /// The fields that `lists` name, or else all columns.
    pub fn fields_or_all(&self, lists: &[String]) -> Result<Vec<Field>> {
        if lists.is_empty() {
            let first_rows = (self.first_rows)(&Vec::from_iter(0..self.columns.len()))?;
            let field = |index| {
                let cells = Vec::from_iter(first_rows.iter().map(|row| row.cell(index)));
                Field::new(index, self.column(index), Modifiers::default(), &cells, &self.conventions)
            };
            return Ok((0..self.columns.len()).map(field).collect());
        }
        parse_list(lists, |spec| self.field(spec))
    }

    /// The columns that `--select` names, or else all.
    pub fn selection(&self, lists: &[String]) -> Result<Vec<usize>> {
        if lists.is_empty() { Ok((0..self.columns.len()).collect()) } else { parse_list(lists, |name| self.find(name)) }
    }

    fn width(&self) -> usize {
        self.columns.len() + self.members.borrow().len()
    }

    /// The rows that pass the tests, with the named members after their cells. Only `needed` cells are sure to be there.
    pub fn rows(&self, needed: impl IntoIterator<Item = usize>) -> Rdd<Row> {
        let (members, tests, width) = (self.members.borrow().clone(), self.tests.clone(), self.columns.len());
        let needed = needed.into_iter().chain(tests.iter().map(Test::column)).chain(members.iter().map(|it| it.column));
        let mut rows = (self.rows)(&Vec::from_iter(needed.filter(|&column| column < width)));
        if !members.is_empty() {
            rows = rows.flat_map_with(RowBuilder::default, move |builder, row, out| {
                builder.extend_from(row, 0..width);
                members.iter().try_for_each(|member| member.append(row, builder).map(drop))?;
                out.push(builder.finish());
                Ok(())
            });
        }
        if !tests.is_empty() {
            rows = rows.flat_map_with(Vec::new, move |scratch, row, out| {
                for test in &tests {
                    if !test.passes(row, scratch)? {
                        return Ok(());
                    }
                }
                out.push(row);
                Ok(())
            });
        }
        rows
    }

    /// The table of these columns, once `work` has been done on rows that hold no more than them and `fields`.
    pub fn through(
        &self,
        selection: &[usize],
        mut fields: Vec<Field>,
        work: impl FnOnce(Rdd<Row>, Vec<Field>) -> Rdd<Row>,
    ) -> Table {
        let mut needed = Needed::default();
        let written = Projection::new(Vec::from_iter(selection.iter().map(|&column| needed.place(column))));
        fields.iter_mut().for_each(|field| field.index = needed.place(field.index));
        let rows = Projection::new(needed.0.iter().copied()).apply(&self.rows(needed.0.iter().copied()), self.width());
        let columns = selection.iter().map(|&column| self.column(column)).collect();
        Table { columns, rows: written.apply(&work(rows, fields), needed.0.len()) }
    }

    /// The table of the columns that `--select` names.
    pub fn select(&self, lists: &[String]) -> Result<Table> {
        Ok(self.through(&self.selection(lists)?, Vec::new(), |rows, _| rows))
    }
}
