//! A bar chart with a panel for each figure.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// Writes an SVG file in which each of the `rows` has a bar under each of the `titles`.
pub fn draw<const N: usize>(
    path: &str,
    titles: [&str; N],
    rows: &[(String, [f64; N])],
) -> Result<(), Box<dyn std::error::Error>> {
    const BAR: RGBColor = RGBColor(59, 125, 191);
    const NAMES_WIDTH: u32 = 210;
    let text = |side| ("sans-serif", 16).into_font().color(&BLACK).pos(Pos::new(side, VPos::Center));
    let page = SVGBackend::new(path, (NAMES_WIDTH + 340 * N as u32, 50 + 32 * rows.len() as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let (_, panels) = page.split_horizontally(NAMES_WIDTH);
    for (figure, area) in panels.split_evenly((1, N)).iter().enumerate() {
        let longest = rows.iter().map(|(_, figures)| figures[figure]).fold(1.0, f64::max);
        let mut builder = ChartBuilder::on(area);
        builder.caption(titles[figure], ("sans-serif", 19)).margin(10);
        let mut chart = builder.build_cartesian_2d(0.0..longest * 1.2, 0.0..rows.len() as f64)?;
        for (number, (name, figures)) in rows.iter().enumerate() {
            let middle = (rows.len() - number) as f64 - 0.5;
            let length = figures[figure];
            chart.draw_series([Rectangle::new([(0.0, middle - 0.35), (length, middle + 0.35)], BAR.filled())])?;
            chart.draw_series([Text::new(
                format!("{length:.0}"),
                (length + longest / 50.0, middle),
                text(HPos::Left),
            )])?;
            if figure == 0 {
                page.draw(&Text::new(
                    &**name,
                    (NAMES_WIDTH as i32, chart.backend_coord(&(0.0, middle)).1),
                    text(HPos::Right),
                ))?;
            }
        }
    }
    page.present()?;
    println!("wrote {path}");
    Ok(())
}
