"""Forests whose nodes relabel their rows: for censored times, and for the effects of a treatment."""
