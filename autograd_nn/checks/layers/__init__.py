"""`check_layer`: a backward pass that was written by hand, on plain arrays.

`forms` calls the code as it was written, `variables` finds what it has gradients for, and
`borrowing` puts its `contents` back. A `trial` is one set of arguments, which gets a `verdict` and
has its `faults` or `errors` named. `others` chooses more trials. `parts` finds the layers of a
network, and `blame` the one at fault.
"""
