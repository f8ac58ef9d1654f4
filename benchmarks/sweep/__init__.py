"""Every public function on odd shapes, types and containers, against a peer or dense NumPy.

Each module here has `cases()`, which yields a label and a `Race`.
"""
