"""Skipping a compiled function's Python, when running it again could do nothing new.

A `rehearsal` calls a copy of the function in a `sandbox`, which has copies of all that it reaches.
Arrays there are `given` stand-ins, and what `purity` does not vouch for is a `tripwire`. The
`scripting` back end writes a `script`: guards on the real state, and then the call's steps.
`results` ends it with the call's edits and its result, whose `graph` is built only if it is looked
at. `repertoire` keeps a function's scripts, and decides when to rehearse.
"""
