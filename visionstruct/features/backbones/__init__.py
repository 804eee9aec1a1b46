"""Pretrained networks, and a user's own extractor, behind the protocol of `backbone`.

`pretrained` opens a network by name, `hub` fetches it, and `dinov2` or `torch_networks` runs it.
`tokens` reduces its output to a few features for each cell.
"""
