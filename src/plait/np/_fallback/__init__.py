"""The fallback: what `plait.np` does not implement runs NumPy's own code.

`calling` runs one call, and `results` converts what it returns. `queuing` lets some calls return
before their arguments are ready. `names` gives a module the names of NumPy's that it lacks, and
`refused` hands over the calls that Plait's own functions refuse.
"""
