"""The functions of `plait.np` that are plain Python over its operators.

Unlike a rule, such a function can read arguments of any form, and wait for a shape.
`common` has what they share, and `keywords` and `ufunc_methods` extend the operators themselves.
"""

from plait.np._composed import algebra, calculus, counting, filling, nans, positions, quantiles

MODULES = algebra, calculus, counting, filling, nans, positions, quantiles
