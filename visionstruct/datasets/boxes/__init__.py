"""True boxes, checked and put in one convention."""
