//! The race's everyday jobs, as a program that uses the library would write them.

use std::path::PathBuf;

use brimful::table::{Format, ReadOptions};
use brimful::{Context, Error, JoinKind, Result};
use brimful_table::{DataFrame, ScanOptions, Sort};
use clap::Parser;

#[derive(Parser)]
struct Args {
    job: String,
    #[arg(long)]
    memory: String,
    #[arg(long)]
    slots: usize,
    #[arg(long)]
    spill_dir: PathBuf,
    #[arg(long)]
    output: PathBuf,
}

fn plan(ctx: &Context, job: &str) -> Result<DataFrame> {
    let read = |path: &str| DataFrame::read(ctx, path);
    let group = |table: DataFrame, key: &str, aggregates: &str| Ok(table.group_by(&[key], &[aggregates])?.unordered());
    match job {
        "long-sort" => read("logs.csv")?.sort(&Sort::by(&["url", "id"])),
        "long-keys" => group(read("logs.csv")?, "agent", "count"),
        "long-like" => read("logs.csv")?.filter("message like %abc1%"),
        "long-to-parquet" => read("logs.csv"),
        "by-time" => group(read("logs.csv")?.filter("seen >= 2024-07-01")?, "status", "count"),
        "nulls-group" => group(read("sparse.csv")?, "shop", "mean:c1,count:c2,max:c3"),
        "nulls-to-parquet" => read("sparse.csv"),
        "nested-group" => group(read("nested.jsonl")?, "buyer.country", "sum:total"),
        "nested-select" => read("nested.jsonl")?.select(&["id", "buyer.name", "buyer.address.city"]),
        "wide-group" => group(read("wide.csv")?, "c0", "sum:c150,mean:c299"),
        "wide-sort" => read("wide.parquet")?.sort(&Sort::by(&["c7", "id"])),
        "zstd-group" => group(read("clicks.parquet")?, "page", "count,sum:amount"),
        "zstd-distinct" => group(read("clicks.parquet")?, "device", "count-distinct:visitor"),
        "skew-join" => read("clicks.parquet")?
            .join(&read("visitors.parquet")?, &["visitor=id"], JoinKind::Inner)?
            .select(&["amount", "country"]),
        "skew-median" => group(read("clicks.parquet")?, "visitor", "median:amount"),
        "many-files" => group(read("parts")?, "device", "count,sum:amount"),
        "window-top" => {
            let dearest = Sort { top: Some(3), per: vec!["visitor".into()], ..Sort::by(&["amount:desc"]) };
            read("clicks.parquet")?.sort(&dearest)?.select(&["visitor", "amount"])
        }
        "pipe" => {
            let pipe = ctx.open("-", &ReadOptions { format: Some(Format::Csv), ..ReadOptions::default() })?;
            group(DataFrame::scan(&pipe, &ScanOptions::default())?, "status", "count")
        }
        _ => Err(Error::setting(format!("there is no job {job:?}"))),
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    let ctx = Context::builder().memory(args.memory).slots(args.slots).spill_dir(args.spill_dir).build()?;
    plan(&ctx, &args.job)?.save(args.output)
}
