"""How a scene is written out: as DOT, as what Graphviz makes of that, and as a page."""
