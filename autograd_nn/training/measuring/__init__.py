"""The loss and the metrics of a whole data set, from those of its batches."""
