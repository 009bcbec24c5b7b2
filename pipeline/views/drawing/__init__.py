"""What figures are drawn with: panels, axes and legends."""
