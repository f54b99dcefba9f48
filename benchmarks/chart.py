"""Draw the figures that ``compare --json`` wrote: ``python -m benchmarks.chart FIGURES IMAGE``."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.compare import Result, ratios

PEERS = {"sklearn": ("scikit-learn", "#f0a030"), "onedal": ("oneDAL", "#3070b0")}
PANELS = {"fit_seconds": "Fit: times faster than", "predict_seconds": "Predict: times faster than"}


def draw(results: dict[str, Result], image: str) -> None:
    """Draw our lead over each peer on each workload."""
    figure, panels = plt.subplots(1, 2, figsize=(9, 4.6), sharey=True, layout="constrained")
    for ax, (metric, title) in zip(panels, PANELS.items(), strict=True):
        for offset, (peer, (label, colour)) in zip((-0.2, 0.2), PEERS.items(), strict=True):
            leads = [ratios(result, metric)[peer] for result in results.values()]
            bars = ax.barh(np.arange(len(leads)) + offset, leads, 0.4, label=label, color=colour)
            ax.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
        ax.set(
            title=title, xscale="log", xlim=(1, 130), yticks=range(len(results)), yticklabels=list(results)
        )
        ax.xaxis.set_major_formatter("{x:g}x")
        ax.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(image, dpi=90)


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])
