"""Sources of descriptors that need no fitting here: pretrained networks, and a user's own."""
