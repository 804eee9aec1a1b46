"""The labelling page (`label`) and the prediction server (`serve`), both behind `guards`.

The page's scripts in `static` call `routes`. `labels` applies each edit, `history` undoes it, and
`assistant` refits the quick model in `trainer`. `results` runs training and applying as `jobs`, and
`checking` estimates the total. An app is known only through its `Task`.
"""
