"""Draws KL divergence against size, from {model: {tool: [[bits, divergence], ...]}} as JSON."""

import json
import sys

from matplotlib import pyplot, ticker

# Okabe and Ito's colours, which colour-blind readers can tell apart.
STYLES = {
    "clquant, GGUF": ("#0072b2", "o"),
    "clquant, compressed-tensors": ("#56b4e9", "s"),
    "llama.cpp": ("#d55e00", "o"),
    "llm-compressor": ("#e69f00", "s"),
}


def main(curves: str, path: str) -> None:
    models = json.loads(curves)
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": ""})
    figure, panels = pyplot.subplots(1, len(models), figsize=(5 * len(models), 4), sharey=True, squeeze=False)
    for panel, (model, tools) in zip(panels[0], models.items(), strict=True):
        for tool, points in tools.items():
            colour, marker = STYLES[tool]
            panel.semilogy(*zip(*sorted(points), strict=True), color=colour, marker=marker, label=tool)
        panel.set(title=model, xlabel="bits for each weight")
        panel.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
        panel.grid(color="#e6e6e6")
        panel.legend(frameon=False, loc="lower left")
    panels[0][0].set_ylabel("KL divergence")
    figure.savefig(path, bbox_inches="tight", metadata={"Date": None} if path.endswith(".svg") else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
