"""Users' expressions: parsed into a graph, differentiated, and run."""
