"""The structured SVM over the grid: its terms, its training and its labelling."""
