"""A reader for each label format.

Each has a `find`, which takes a folder's `sources` and returns a `listing` of its images and their
labels. `registry` tries them in order, `rivals` refuses two that disagree, and `unread` describes
the label files that none took.
"""
