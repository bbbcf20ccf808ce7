"""From the data that a caller gives to the minibatches that a model and its loss get."""
