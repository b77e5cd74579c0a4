"""Nested state as named arrays and a *structure*, and how a version gets into a model.

The structure is JSON, in which each list is a *node* whose first item names its kind. Checkpoints
store it, so docs/weights.md describes it, and a change to it needs a new format.
"""

# As in patterns/src/weights/metadata_keys.hpp.
STRUCTURE_KEY = "baton.structure"

MAX_DEPTH = 64
