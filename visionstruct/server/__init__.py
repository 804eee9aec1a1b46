"""The labelling page and the prediction server. They know an app only through its `Task`."""
