"""Draws the README's chart from what `peers.py` measured.

pip install matplotlib
python benches/chart.py FOLDER/results.json docs/speed.svg
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

HEADLINES = {
    "iterate/tiny": "Iterate over small records",
    "iterate/images": "Iterate over images",
    "decode/tabular": "Decode a table",
    "decode/tabular_gz": "Decode a gzip table",
    "decode/tokens": "Decode tokens",
    "decode/images": "Decode images",
    "shuffle/tabular": "Decode a table, shuffled",
    "write/tiny": "Write small records",
    "write/tabular_gz": "Write gzip",
}


def main(results_path: str, chart_path: str) -> None:
    results = json.loads(Path(results_path).read_text())
    ratios = [results[row]["tfrecord_rs"]["rate"] / results[row]["TensorFlow"]["rate"] for row in HEADLINES]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fixed", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    axes.bar_label(axes.barh(list(HEADLINES.values()), ratios, color="#2563a8"), fmt="%.1f", padding=3)
    axes.axvline(1, color="#e08a1e")
    axes.set_title("Records a second on two cores, where TensorFlow is 1", loc="left", fontsize=11)
    axes.set(xticks=[1], xlim=(0, max(ratios) * 1.08))
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(
        chart_path, metadata={"Date": None, "Creator": None} if chart_path.endswith("svg") else None
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
