//! Line charts for the experiments.

use std::path::Path;

use plotters::element::DashedPathElement;
use plotters::prelude::*;

/// A name and its points.
pub type Series<'a> = (&'a str, Vec<(f64, f64)>);

/// One chart among several.
pub struct Panel<'a> {
    pub title: &'a str,
    pub lines: Vec<Series<'a>>,
    /// An upright line, with its name.
    pub mark: Option<(&'a str, f64)>,
}

/// Writes the panels side by side to an SVG file.
pub fn draw(path: &Path, x_label: &str, panels: &[Panel<'_>]) -> Result<(), Box<dyn std::error::Error>> {
    const COLOURS: [RGBColor; 4] =
        [RGBColor(59, 125, 191), RGBColor(224, 123, 0), RGBColor(46, 133, 96), RGBColor(120, 130, 140)];
    let page = SVGBackend::new(path, (460 * panels.len() as u32, 340)).into_drawing_area();
    page.fill(&WHITE)?;
    for (area, Panel { title, lines, mark }) in page.split_evenly((1, panels.len())).iter().zip(panels) {
        let points = || lines.iter().flat_map(|(_, points)| points);
        let (right, top) = points().fold((0.0, 1.0), |(right, top): (f64, f64), &(x, y)| (right.max(x), top.max(y)));
        let mut chart = (ChartBuilder::on(area).caption(title, ("sans-serif", 19)).margin(12))
            .x_label_area_size(42)
            .y_label_area_size(44)
            .build_cartesian_2d(0.0..right * 1.03, 0.0..top * 1.45)?;
        (chart.configure_mesh().max_light_lines(0).bold_line_style(RGBColor(229, 233, 238)).x_desc(x_label))
            .x_label_formatter(&|x| format!("{}", (x * 100.0).round() / 100.0))
            .y_label_formatter(&|y| format!("{y:.0}"))
            .label_style(("sans-serif", 15))
            .draw()?;
        for ((name, points), colour) in lines.iter().zip(COLOURS) {
            let line = LineSeries::new(points.iter().copied(), colour.filled().stroke_width(2)).point_size(3);
            chart
                .draw_series(line)?
                .label(*name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], colour.stroke_width(2)));
        }
        if let &Some((name, x)) = mark {
            let style = BLACK.stroke_width(1);
            chart
                .draw_series(DashedLineSeries::new([(x, 0.0), (x, top * 1.05)], 5, 4, style))?
                .label(name)
                .legend(move |(x, y)| DashedPathElement::new([(x, y), (x + 16, y)], 5, 4, style));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperRight)
            .label_font(("sans-serif", 15))
            .draw()?;
    }
    page.present()?;
    println!("wrote {}", path.display());
    Ok(())
}
