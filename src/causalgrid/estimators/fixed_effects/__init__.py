"""The one engine that absorbs fixed effects.

Each cell's own effects are removed cell by cell (`within`, or under a `Precision`). Those that
cells share are solved for from normal equations (`levels`), which gaps cannot distort and which add
up over chunks of cells. What is left is a small matrix of products (`products`).
"""
