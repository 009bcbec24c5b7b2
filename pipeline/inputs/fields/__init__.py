"""Fields from files, static or in time, on the grid."""
