"""MXNet's layers above the operators, in plain Python on `nd` and autograd.

Nothing else imports this folder. `_mxnet` gives its modules their public names, such as
`plait.gluon`, and they are loaded on first use.
"""
