"""`gradcheck`, which has a graph and so can say where a gradient went wrong. Start at `check`.

`function` binds the user's inputs, and `evaluation` traces one call. The whole is compared with
differences, `single_ops` checks each op alone, `cuts` looks for detached values, and `verdict`
draws the conclusion.
"""
