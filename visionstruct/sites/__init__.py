"""The site classifier: small networks that give every site of a grid its logits.

`segment` puts a structured model on them, and `localize` makes a density of points from them.
`resolution` sets the grid, `filters`, `scene` and `gist` describe it, and `network` classifies it.
`cascade` runs such networks in a row, and `cross_fitting` trains them, as `settings` say.
"""
