//! Queries through the library and through the command.

mod command;
mod queries;
mod report;
