//! The processor time of two programs on the library, over that of the same in plain Rust with all data in memory:
//! `cargo bench --bench library`. Each figure is the median of five runs that take turns.

use std::collections::HashMap;
use std::hint::black_box;

use brimful::{Context, Result};

const RUNS: usize = 5;

/// The seconds that all threads of this process have run.
fn processor_time() -> f64 {
    let threads = std::fs::read_dir("/proc/self/task").expect("this is Linux").flatten();
    let nanoseconds = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    threads.filter_map(nanoseconds).sum::<f64>() / 1e9
}

fn compare<T>(
    name: &str,
    plain: impl Fn() -> T,
    library: impl Fn() -> Result<T>,
    agree: impl Fn(&T, &T) -> bool,
) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        let start = processor_time();
        let expected = black_box(plain());
        let between = processor_time();
        let result = library()?;
        times[0].push(between - start);
        times[1].push(processor_time() - between);
        assert!(agree(&expected, &result), "{name} gives another result");
    }
    let [plain, library] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[RUNS / 2]
    });
    println!("{name:<10} plain {plain:.3} s, library {library:.3} s, ratio {:.2}", library / plain);
    Ok(())
}

fn scatter(n: u64) -> u64 {
    fastrand::Rng::with_seed(n).u64(..)
}

const POINTS: u64 = 1_000_000;
const CLUSTERS: u64 = 16;
const ROUNDS: usize = 10;
type Point = [f64; 8];
/// The sum of some points, and their number.
type Total = (Point, u64);

fn point(number: u64) -> Point {
    let mut random = fastrand::Rng::with_seed(number);
    std::array::from_fn(|_| random.f64())
}

fn nearest(centres: &[Point], point: &Point) -> usize {
    let distance = |centre: &Point| centre.iter().zip(point).map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
    centres.iter().map(distance).enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(cluster, _)| cluster)
}

fn add(total: &mut Total, (sum, count): (&Point, u64)) {
    total.0.iter_mut().zip(sum).for_each(|(own, other)| *own += other);
    total.1 += count;
}

fn mean(&(sum, count): &Total) -> Point {
    sum.map(|sum| sum / count as f64)
}

fn plain_k_means() -> Vec<Point> {
    let points = Vec::from_iter((0..POINTS).map(point));
    let mut centres = Vec::from_iter((0..CLUSTERS).map(point));
    for _ in 0..ROUNDS {
        let mut totals = vec![Total::default(); centres.len()];
        for point in &points {
            add(&mut totals[nearest(&centres, point)], (point, 1));
        }
        centres = totals.iter().map(mean).collect();
    }
    centres
}

fn k_means(ctx: &Context) -> Result<Vec<Point>> {
    let points = ctx.range(0..POINTS).map(|&number| point(number)).cache();
    let mut centres = Vec::from_iter((0..CLUSTERS).map(point));
    for _ in 0..ROUNDS {
        let totals = points.key_by(move |point| nearest(&centres, point)).aggregate_by_key_mut(
            Total::default(),
            |total, point| add(total, (point, 1)),
            |total, (sum, count)| add(total, (&sum, count)),
        );
        centres = totals.map_values(mean).sort_by_key().values().collect()?;
    }
    Ok(centres)
}

const VISITS: u64 = 20_000_000;
const PAGES: u64 = 200;
/// Of a HyperLogLog.
const REGISTERS: usize = 16 << 10;

/// A page, and who saw it.
fn visit(number: u64) -> (u64, u64) {
    (scatter(number) % PAGES, scatter(!number) % 1_000_000)
}

fn observe(registers: &mut [u8], user: u64) {
    let hash = scatter(user);
    let register = &mut registers[hash as usize % REGISTERS];
    *register = (*register).max((hash | REGISTERS as u64).leading_zeros() as u8 + 1);
}

fn plain_sketches() -> HashMap<u64, Vec<u8>> {
    let mut sketches = HashMap::new();
    for (page, user) in (0..VISITS).map(visit) {
        observe(sketches.entry(page).or_insert_with(|| vec![0; REGISTERS]), user);
    }
    sketches
}

fn sketches(ctx: &Context) -> Result<HashMap<u64, Vec<u8>>> {
    let sketches = ctx.range(0..VISITS).map(|&number| visit(number)).aggregate_by_key_mut(
        vec![0; REGISTERS],
        |registers, &user| observe(registers, user),
        |registers, others| registers.iter_mut().zip(others).for_each(|(own, other)| *own = other.max(*own)),
    );
    sketches.iter()?.collect()
}

fn main() -> Result<()> {
    let [roomy, tight] = ["256m", "32m"].map(|budget| Context::builder().memory(budget).build());
    let (roomy, tight) = (roomy?, tight?);
    let are_close = |a: &Vec<Point>, b: &Vec<Point>| {
        a.as_flattened().iter().zip(b.as_flattened()).all(|(a, b)| (a - b).abs() < 1e-6)
    };
    compare("k-means", plain_k_means, || k_means(&roomy), are_close)?;
    compare("sketches", plain_sketches, || sketches(&tight), HashMap::eq)
}
