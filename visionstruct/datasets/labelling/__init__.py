"""The files of the labelling page.

`folder` and `settings` lay them out, and `masks`, `boxes` and `classes` encode each app's labels.
`data` reads them over the folder's earlier labels, and `exports` writes them for other tools.
"""
