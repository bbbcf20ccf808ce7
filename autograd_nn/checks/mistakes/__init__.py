"""Naming the mistake behind a wrong gradient.

A name is a hypothesis that was tested. `signatures` holds those that the numbers alone can show,
with a `probe`. `repairs` tries small edits of the user's `code`. `variations` makes other inputs.
"""
