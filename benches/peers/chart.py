"""Time against peak RSS, with a panel for each job."""

from pathlib import Path

import matplotlib.pyplot as plt

COLOURS = {
    "brimful": "#c0392b",
    "clickhouse": "#d99a00",
    "polars": "#3b7dbf",
    "duckdb": "#2e8560",
    "datafusion": "#8e56b2",
}


def draw(path: Path, jobs: dict[str, dict[str, tuple[int, float]]]) -> None:
    plt.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "brimful", "font.family": "sans-serif", "font.size": 10}
    )
    rows = -(-len(jobs) // 3)
    figure, panels = plt.subplots(
        rows, 3, figsize=(9.6, 2.5 * rows + 0.6), sharex=True, squeeze=False, layout="constrained"
    )
    dots = {}
    for panel, (job, results) in zip(panels.flat, jobs.items(), strict=False):
        for who, (mib, seconds) in results.items():
            dots[who] = panel.scatter(
                mib, seconds, s=70 if who == "brimful" else 40, color=COLOURS.get(who, "#5a6875"), zorder=2
            )
        panel.set(
            title=job,
            xscale="log",
            xlim=(8, 16384),
            ylim=(0, 1.15 * max((it[1] for it in results.values()), default=1)),
        )
        panel.set_xticks([16, 64, 256, 1024, 4096], ["16", "64", "256", "1024", "4096"])
        panel.minorticks_off()
        panel.grid(color="#e5e9ee")
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("peak RSS, MiB")
    figure.supylabel("seconds")
    figure.legend(dots.values(), dots.keys(), loc="outside upper center", ncols=len(dots), frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
