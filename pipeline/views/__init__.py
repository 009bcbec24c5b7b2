"""Reports, plots and exports."""
