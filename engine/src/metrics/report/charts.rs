//! The report's two charts, as SVG. They hold numbers, and no text of the user's.

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::metrics::{Metrics, Sample, Stage};

pub(super) const EXECUTION: RGBColor = RGBColor(140, 184, 226);
pub(super) const STORAGE: RGBColor = RGBColor(62, 150, 110);
pub(super) const RSS: RGBColor = RGBColor(31, 41, 51);
pub(super) const BUDGET: RGBColor = RGBColor(192, 57, 43);
pub(super) const SPILL: RGBColor = RGBColor(224, 123, 0);
pub(super) const EVICTION: RGBColor = RGBColor(130, 70, 170);
const GRID: RGBColor = RGBColor(229, 233, 238);
const LABELS: RGBColor = RGBColor(90, 104, 117);
const FONT: (&str, i32) = ("sans-serif", 15);

type Drawn = Result<(), Box<dyn std::error::Error>>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub(super) fn stage_colour(stage: &Stage) -> RGBColor {
    let (r, g, b) = [(59, 125, 191), (196, 110, 20), (46, 133, 96), (142, 86, 178), (178, 70, 96), (90, 104, 117)]
        [stage.id as usize % 6];
    RGBColor(r, g, b)
}

fn svg(size: (u32, u32), draw: impl FnOnce(&DrawingArea<SVGBackend<'_>, Shift>) -> Drawn) -> String {
    let mut text = String::new();
    // Drawing into a string has no way to fail.
    _ = draw(&SVGBackend::with_string(&mut text, size).into_drawing_area());
    text.replace(r#" xmlns="http://www.w3.org/2000/svg""#, "")
}

/// Axes from the first kept stage to the end of the run, and from 0 to `top`.
fn axes<'a, 'b>(
    area: &'a DrawingArea<SVGBackend<'b>, Shift>,
    metrics: &Metrics,
    (top, marks): (f64, usize),
    label: &dyn Fn(&f64) -> String,
) -> Result<Chart<'a, 'b>, Box<dyn std::error::Error>> {
    let mut builder = ChartBuilder::on(area);
    builder.margin_top(8).margin_right(18).x_label_area_size(26).y_label_area_size(64);
    let mut chart = builder.build_cartesian_2d(0.0..metrics.seconds.max(0.001), 0.0..top)?;
    (chart.configure_mesh().disable_x_mesh().max_light_lines(0).bold_line_style(GRID).axis_style(GRID))
        .x_labels(area.dim_in_pixel().0 as usize / 80)
        .y_labels(marks)
        .x_label_formatter(&|seconds| format!("{} s", (seconds * 1e4).round() / 1e4))
        .y_label_formatter(label)
        .label_style(FONT.into_font().color(&LABELS))
        .draw()?;
    Ok(chart)
}

pub(super) fn memory(metrics: &Metrics, width: u32) -> String {
    let (unit, name) = if metrics.budget >= 4 << 30 { (1u64 << 30, "GiB") } else { (1 << 20, "MiB") };
    let scaled = |bytes: u64| bytes as f64 / unit as f64;
    let samples = &metrics.timeline;
    // A sample holds until the next.
    let steps = |bytes: fn(&Sample) -> u64| {
        let ends = samples.iter().skip(1).map(|next| next.time).chain([metrics.seconds]);
        samples
            .iter()
            .zip(ends)
            .flat_map(move |(sample, end)| [sample.time, end].map(|time| (time, scaled(bytes(sample)))))
    };
    svg((width, 300), |area| {
        let top = scaled(metrics.budget.max(metrics.peak_rss)) * 1.08;
        let mut chart = axes(area, metrics, (top, 7), &|size| format!("{} {name}", (size * 10.0).round() / 10.0))?;
        chart.draw_series(AreaSeries::new(steps(|sample| sample.granted), 0.0, EXECUTION))?;
        chart.draw_series(AreaSeries::new(steps(|sample| sample.storage), 0.0, STORAGE.mix(0.75)))?;
        chart.draw_series(LineSeries::new(
            samples.iter().map(|sample| (sample.time, scaled(sample.rss))),
            RSS.stroke_width(2),
        ))?;
        for (bytes, colour) in [(metrics.budget, BUDGET), (metrics.storage_region, STORAGE)] {
            let ends = [0.0, metrics.seconds].map(|time| (time, scaled(bytes)));
            chart.draw_series(DashedLineSeries::new(ends, 6, 4, colour.stroke_width(2)))?;
        }
        let spills = samples.iter().filter(|sample| sample.spills > 0);
        chart.draw_series(spills.map(|sample| Circle::new((sample.time, top * 0.98), 4, SPILL.filled())))?;
        let evictions = samples.iter().filter(|sample| sample.evictions > 0);
        chart.draw_series(
            evictions.map(|sample| TriangleMarker::new((sample.time, scaled(sample.storage)), 5, EVICTION.filled())),
        )?;
        Ok(())
    })
}

pub(super) fn tasks(metrics: &Metrics, width: u32) -> String {
    let tasks = || metrics.stages.iter().flat_map(|stage| stage.tasks.iter().map(move |task| (stage, task)));
    let slots = tasks().map(|(_, task)| task.slot + 1).max().unwrap_or(1);
    let row = (320 / slots as u32).clamp(6, 28);
    svg((width, 34 + row * slots as u32), |area| {
        let mut chart = axes(area, metrics, (slots as f64, 0), &|_| String::new())?;
        let text = |colour, side| FONT.into_font().color(colour).pos(Pos::new(side, VPos::Center));
        let middle = |slot: usize| (slots - slot) as f64 - 0.5;
        for slot in (0..slots).step_by(16usize.div_ceil(row as usize)) {
            let (x, y) = chart.backend_coord(&(0.0, middle(slot)));
            area.draw(&Text::new(format!("slot {}", slot + 1), (x - 8, y), text(&LABELS, HPos::Right)))?;
        }
        chart.draw_series(tasks().map(|(stage, task)| {
            let corners =
                [(task.start, middle(task.slot) - 0.42), (task.start + task.seconds, middle(task.slot) + 0.42)];
            Rectangle::new(corners, stage_colour(stage).filled())
        }))?;
        let roomy = tasks().filter(|(_, task)| row >= 16 && task.seconds / metrics.seconds * f64::from(width) > 28.0);
        chart.draw_series(roomy.map(|(stage, task)| {
            Text::new(
                (stage.id + 1).to_string(),
                (task.start + task.seconds / 2.0, middle(task.slot)),
                text(&WHITE, HPos::Center),
            )
        }))?;
        Ok(())
    })
}
