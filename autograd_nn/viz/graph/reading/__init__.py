"""What is read from the graph: its values, their gradients, and where trouble starts."""
