"""The site classifier, whose guesses are the features of the structured model."""
