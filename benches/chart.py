"""Draws the README's chart from what `peers.py` and `pipelines.py` measured in one FOLDER, or the manual's
from what `scaling.py` did.

pip install matplotlib
python benches/chart.py FOLDER/results.json docs/speed.svg
python benches/chart.py FOLDER/scaling.json docs/scaling.svg
"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

HEADLINES = {
    "verify/large_values": "Verify large records",
    "iterate/tiny": "Iterate over small records",
    "decode/tabular": "Decode a table",
    "decode/tokens": "Decode tokens",
    "shuffle/tabular": "Decode a table, shuffled",
    "write/tabular_gz": "Write gzip",
}
PIPELINES = {
    "train": "Photos with random crops",
    "evaluate": "Photos with centre crops",
    "frames": "Decoded robot steps",
    "states": "Mesh states",
}


def draw_peers(axes: Axes, results: dict[str, Any]) -> None:
    ratios = [results[row]["tfrecord_rs"]["rate"] / results[row]["TensorFlow"]["rate"] for row in HEADLINES]
    ratios += [results[job]["tfrecord_rs"] / results[job]["tensorflow"] for job in PIPELINES]
    names = [*HEADLINES.values(), *(f"Pipeline: {name.lower()}" for name in PIPELINES.values())]
    axes.bar_label(axes.barh(names, ratios, color="#2563a8"), fmt="%.1f", padding=3)
    axes.axvline(1, color="#e08a1e")
    axes.set_title("Speed on two cores, where TensorFlow is 1", loc="left", fontsize=11)
    axes.set(xticks=[1], xlim=(0, max(ratios) * 1.08))


def draw_scaling(axes: Axes, results: dict[str, Any]) -> None:
    for shift, cores, colour in (-0.28, "8", "#a9c6e8"), (0, "32", "#2563a8"), (0.28, "64", "#12304f"):
        places, ratios = (
            [row + shift for row in range(len(results))],
            [row[cores] for row in results.values()],
        )
        bars = axes.barh(places, ratios, height=0.28, color=colour, label=f"{cores} cores")
        axes.bar_label(bars, fmt="%.0f", padding=3, fontsize=8)
    axes.set_title("Simulated speed, where one core is 1", loc="left", fontsize=11)
    axes.set(xticks=[], yticks=range(len(results)), yticklabels=list(results))
    axes.legend(frameon=False, loc="center right")


def main(results_path: str, chart_path: str) -> None:
    path = Path(results_path)
    if path.stem == "scaling":
        draw, height, paths = draw_scaling, 6.0, [path]
    else:
        draw, height, paths = draw_peers, 3.2, [path, path.with_name("pipelines.json")]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fixed", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(7, height), layout="constrained")
    draw(axes, {key: value for path in paths for key, value in json.loads(path.read_text()).items()})
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(
        chart_path, metadata={"Date": None, "Creator": None} if chart_path.endswith("svg") else None
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
