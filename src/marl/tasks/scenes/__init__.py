"""Stand-ins for Unity's team scenes, of their sizes: discs in a room, seen by rays or a grid."""
