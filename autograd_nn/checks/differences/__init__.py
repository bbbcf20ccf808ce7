"""Claimed derivatives against finite differences. All of it works on arrays, and knows no graph.

A `problem` is a function with its claimed derivative. `directions` chooses which slopes to check,
and `comparison` gives each a status, with `richardson` for those that one step leaves open.
`rounding` and `subgradients` look again at refuted claims. `diagnosis` explains.
"""
