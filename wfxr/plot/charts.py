"""Charts of training and evaluation."""

import pandas as pd
from matplotlib.figure import Figure


def loss_curves(history: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name in ("train_loss", "validation_loss"):
        axes.plot(history["step"] + 1, history[name], marker=".", label=name.replace("_", " "))
    axes.set(xlabel="step", ylabel="loss a window")
    axes.legend()
    return figure
