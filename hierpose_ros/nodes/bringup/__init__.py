"""Starting and inspecting a graph of nodes."""
