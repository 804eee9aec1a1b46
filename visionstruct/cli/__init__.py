"""The command line: arguments, progress and exit statuses.

`main` builds a command for each function of `commands` and each task, with the flags that `flags`
derives from the options' declarations. Those functions import their work from `actions`,
`training`, `totals`, `video` and `serving` only when they run, so `--help` starts fast.
"""
