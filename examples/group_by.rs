//! Orders and revenue by region: `cargo run --release --example group_by -- FILE`.
//!
//! The file needs the columns `region`, `qty` and `price`, as `examples/sales.csv` has.

use brimful::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Sale {
    region: String,
    qty: u32,
    price: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Total {
    orders: u64,
    revenue: f64,
}

impl Total {
    fn add(&mut self, other: &Self) {
        self.orders += other.orders;
        self.revenue += other.revenue;
    }
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).unwrap_or("examples/sales.csv".into());
    let ctx = Context::builder().memory("256m").build()?;

    let totals = ctx
        .records::<Sale>(path)
        .map_to_pair(|sale| {
            (&sale.region, Total { orders: 1, revenue: f64::from(sale.qty) * sale.price.unwrap_or(0.0) })
        })
        .reduce_by_key_mut(Total::add)
        .sort_by_key();

    for total in totals.iter()? {
        let (region, Total { orders, revenue }) = total?;
        println!("{region:<12} {orders:>8} orders {revenue:>16.2}");
    }
    Ok(())
}
